"""Two models on the same questions: how far each figure moved, and whether chance explains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from common.evaluation.paired_tests import exact_mcnemar, padded_t
from common.statistics import ALPHA, holm

Figures = Mapping[str, Mapping[str, float]]
"""By the figure's name and the question's id, a value from 0 to 1 wherever there is one."""

HIGHER, LOWER = "higher", "lower"
UNCLEAR = "no clear difference"
UNCLEAR_AMONG_MANY = "not clear after Holm's correction"
NO_PAIRS = "no question has a value from both"


@dataclass(frozen=True)
class Difference:
    """Everything from `before` to `p_holm` is about the pairs, and None if there are none."""

    name: str
    pairs: int
    only_before: int
    """The questions that have a value from the first model and none from the second."""
    only_after: int
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    """After minus before."""
    interval: tuple[float, float] | None = None
    """At 95% for this figure alone. It leaves out 0 exactly when `p` is below 0.05."""
    p: float | None = None
    p_holm: float | None = None
    verdict: str = NO_PAIRS

    @property
    def remark(self) -> str:
        """What the figure means where the models have values for different questions, or ""."""
        if not (self.only_before or self.only_after):
            return ""
        counts = (
            f"Questions with a value from one model alone: {self.only_before} before, "
            f"{self.only_after} after."
        )
        if not self.pairs:
            return counts
        return (
            f"{counts} The difference holds for the {self.pairs} with a value from both, which "
            "may not be typical of either model."
        )


def compare(
    before: Figures, after: Figures, groups: Mapping[str, str] | None = None
) -> list[Difference]:
    """A difference for each figure of either model. They are one family for Holm's correction.

    With `groups`, by question, each group counts the same in a figure, whatever its size.
    """
    return corrected(
        [
            _difference(name, before.get(name, {}), after.get(name, {}), groups or {})
            for name in dict.fromkeys([*before, *after])
        ]
    )


def corrected(family: list[Difference]) -> list[Difference]:
    """With Holm's p and the verdict for this family, which may join those of several calls."""
    adjusted = iter(holm([one.p for one in family if one.p is not None]))

    def judge(one: Difference, p: float, p_holm: float) -> Difference:
        verdict = UNCLEAR_AMONG_MANY if p < ALPHA else UNCLEAR
        if p_holm < ALPHA:
            verdict = HIGHER if (one.difference or 0) > 0 else LOWER
        return replace(one, p_holm=p_holm, verdict=verdict)

    return [one if one.p is None else judge(one, one.p, next(adjusted)) for one in family]


def _difference(
    name: str, before: Mapping[str, float], after: Mapping[str, float], groups: Mapping[str, str]
) -> Difference:
    grouped: dict[str | None, list[tuple[float, float]]] = {}
    for question in sorted(before.keys() & after.keys()):
        pair = float(before[question]), float(after[question])
        if not all(0 <= value <= 1 for value in pair):
            raise ValueError(f"{name} is {pair} for {question}, and must be from 0 to 1.")
        grouped.setdefault(groups.get(question), []).append(pair)
    parts = list(grouped.values())
    count = sum(map(len, parts))
    found = Difference(name, count, len(before) - count, len(after) - count)
    if not parts:
        return found
    changes = [[new - old for old, new in part] for part in parts]
    if len(parts) == 1 and all(value in (0, 1) for pair in parts[0] for value in pair):
        interval, p = exact_mcnemar(changes[0].count(1), changes[0].count(-1), count)
    else:
        interval, p = padded_t(changes)
    old, new = (fmean(fmean(pair[side] for pair in part) for part in parts) for side in (0, 1))
    return replace(found, before=old, after=new, difference=new - old, interval=interval, p=p)
