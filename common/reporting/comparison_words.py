"""The differences between two models, in a sentence and in a table's cells."""

from collections.abc import Collection, Sequence

from common.evaluation.paired import HIGHER, LOWER, Difference

HEADINGS = ("Pairs", "Before", "After", "Difference", "95% interval", "Holm's p", "Verdict")


def answer_on_faithfulness(measures: Sequence[Difference], trained_on: Collection[str]) -> str:
    trained = [one.name for one in measures if one.name in trained_on]
    judges = [one for one in measures if one.pairs and one.name not in trained]
    higher, lower = ([one.name for one in judges if one.verdict == v] for v in (HIGHER, LOWER))
    rest = [one.name for one in judges if one.name not in higher + lower]
    if not judges:
        other = "other " * bool(trained)
        found = f"It cannot be told, since no {other}measure has a value from both models"
    elif higher and lower:
        found = f"The measures disagree: it is higher in {_list(higher)}, lower in {_list(lower)}"
    elif higher or lower:
        found = f"It is {'more' if higher else 'less'} faithful by {_list(higher or lower)}"
    else:
        found = f"These questions show no clear change in {_list(rest, 'or')}"
    if rest and (higher or lower):
        found += f", with no clear change in {_list(rest, 'or')}"
    if trained:
        found += f"; training paid for {_list(trained)}, which cannot count"
    return f"{found}."


def answer_on_accuracy(accuracy: Difference) -> str:
    _, before, after, change, interval, *_ = cells(accuracy, as_percent=True)
    found = {HIGHER: "It is more accurate", LOWER: "It is less accurate"}.get(
        accuracy.verdict, "These questions show no clear change"
    )
    return f"{found}: {before} before and {after} after, or {change} points ({interval})."


def cells(one: Difference, as_percent: bool) -> list[str]:
    """Those under HEADINGS. Evaluations are read in percent, and measures from 0 to 1."""
    if one.interval is None or one.p_holm is None:
        return ["0", *"-----", one.verdict]

    def level(value: float | None) -> str:
        return format(value, ".1%" if as_percent else ".2f")

    def change(value: float | None) -> str:
        return format((value or 0) * 100, "+z.1f") if as_percent else format(value, "+z.2f")

    return [
        *(str(one.pairs), level(one.before), level(one.after), change(one.difference)),
        " to ".join(map(change, one.interval)),
        "under 0.001" if one.p_holm < 0.001 else f"{one.p_holm:.3f}",
        one.verdict,
    ]


def _list(names: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
