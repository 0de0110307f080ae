"""How far two sets of marks agree beyond chance: Cohen's kappa."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import cohen_kappa_score

from common.audit.marks import MARKS
from common.seeding import seeded_rng
from common.statistics import ALPHA

# Added to each of the four counts, so that all of them together weigh as much as one response.
PRIOR = 0.25
DRAWS = 20_000


@dataclass(frozen=True)
class Agreement:
    responses: int
    """Those that both marked."""
    counts: dict[str, dict[str, int]]
    """By the first one's mark, and then by the second one's."""
    agreement: float | None = None
    kappa: float | None = None
    kappa_interval: tuple[float, float] | None = None
    remark: str | None = None
    """Why there is no kappa, or why it says little."""


def agree(first: Mapping[str, str], second: Mapping[str, str]) -> Agreement:
    """Each has marks by the id of the response."""
    pairs = [(mark, second[response]) for response, mark in first.items() if response in second]
    counts = {one: {other: pairs.count((one, other)) for other in MARKS} for one in MARKS}
    found = Agreement(len(pairs), counts)
    if not pairs:
        return replace(found, remark="There is no kappa, since no response has a mark from both.")
    found = replace(found, agreement=sum(one == other for one, other in pairs) / len(pairs))
    ones, others = zip(*pairs, strict=True)
    if len({*ones, *others}) == 1:
        why = f"both found every response {ones[0]}, and chance alone would then agree as often"
        return replace(found, remark=f"There is no kappa, since {why}.")
    if len(set(ones)) == 1 or len(set(others)) == 1:
        remark = "One of the two always gave the same mark, so kappa is 0 whatever the other did."
        found = replace(found, remark=remark)
    # Rounding would otherwise leave a kappa of 0 at 1e-16 to either side.
    kappa = round(float(cohen_kappa_score(ones, others)), 12) + 0.0
    low, high = _interval([count for row in counts.values() for count in row.values()])
    return replace(found, kappa=kappa, kappa_interval=(min(low, kappa), max(high, kappa)))


def _interval(counts: Sequence[int]) -> tuple[float, float]:
    """The middle 95% of kappa under the Dirichlet posterior of the four shares.

    A bootstrap or the normal formula would give "1 to 1" for two who agree on ten responses.
    """
    a, b, c, d = seeded_rng("kappa").dirichlet(np.add(counts, PRIOR), DRAWS).T
    kappas = 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))
    low, high = np.quantile(kappas, [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def agreement_table(found: Agreement) -> list[Sequence[str]]:
    """The header first. The first of the two is called the marks."""
    sound, unsound = found.counts["sound"], found.counts["unsound"]
    span = found.kappa_interval
    return [
        ("Figure", "Value"),
        ("Responses that both marked", str(found.responses)),
        ("Sound to both", str(sound["sound"])),
        ("Unsound to both", str(unsound["unsound"])),
        ("Unsound in the marks alone", str(unsound["sound"])),
        ("Sound in the marks alone", str(sound["unsound"])),
        ("Raw agreement", "-" if found.agreement is None else f"{found.agreement:.1%}"),
        ("Cohen's kappa", f"{found.kappa:z.2f}" if span else "-"),
        ("Its 95% interval", "{:z.2f} to {:z.2f}".format(*span) if span else "-"),
    ]
