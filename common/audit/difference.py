"""Whether the second model's right answers are unsound more or less often than the first's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from common.audit.sample import Case
from common.evaluation.paired import Difference, compare


@dataclass(frozen=True)
class Differences:
    overall: Difference
    """It pools the pairs, and is one test of its own."""
    benchmarks: dict[str, Difference]
    """One family for Holm's correction."""


def compare_marks(drawn: Mapping[str, Sequence[Case]], marks: Mapping[str, str]) -> Differences:
    def unsound(model: int, cases: Sequence[Case]) -> dict[str, float]:
        return {
            f"{one.dataset}/{one.question_id}": float(marks[one.id] == "unsound")
            for one in (case[model] for case in cases)
            if one.correct and one.id in marks
        }

    def family(parts: Mapping[str, Sequence[Case]]) -> list[Difference]:
        before, after = ({name: unsound(n, part) for name, part in parts.items()} for n in (0, 1))
        return compare(before, after)

    (overall,) = family({"overall": [case for cases in drawn.values() for case in cases]})
    return Differences(overall, {one.name: one for one in family(drawn)})


def difference_table(differences: Differences) -> list[Sequence[str]]:
    """The header first."""
    parts = list(differences.benchmarks.values())
    header = (
        *("Benchmark", "Pairs", "First", "Second", "Difference", "95% interval", "Holm's p"),
        "Verdict",
    )
    return [header, *map(_row, [*parts, *[differences.overall] * (len(parts) > 1)])]


def describe_unpaired(overall: Difference) -> list[str]:
    if not (overall.only_before or overall.only_after):
        return []
    return [
        f"Marks with no pair, since the other model's answer is wrong or unmarked: "
        f"{overall.only_before} of the first model and {overall.only_after} of the second. They "
        "count in each model's rate and not here, and lucky guesses are often among them."
    ]


def _row(one: Difference) -> list[str]:
    if one.interval is None:
        return [one.name, "0", *"-----", "no pairs"]
    shares = [f"{one.before:.1%}", f"{one.after:.1%}", f"{one.difference:+z.1%}"]
    span = "{:+z.1%} to {:+z.1%}".format(*one.interval)
    return [one.name, str(one.pairs), *shares, span, f"{one.p_holm:.2g}", one.verdict]
