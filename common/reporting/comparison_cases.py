"""The few questions for which a comparison's page shows both models' responses."""

from collections.abc import Collection
from dataclasses import dataclass

from common.evaluation.study import Record
from common.faithfulness.figures import worst_cases
from common.reporting.answered import Answered, is_right
from common.reporting.run_rollouts import embed_images

MOST_CHANGED = 10


@dataclass(frozen=True)
class Side:
    line: Record
    right: int
    samples: int


@dataclass(frozen=True)
class Pair:
    before: Side
    after: Side
    images: list[str | None]


@dataclass(frozen=True)
class Changed:
    count: int
    shown: list[Pair]


def worst_pairs(
    before: Answered, after: Answered, shared: Collection[str]
) -> dict[str, list[Pair]]:
    """By measure, the second model's worst cases."""

    def worst(name: str) -> list[Record]:
        lines = [line for line in after.records if name in line.get("measures", ())]
        return worst_cases([line for line in lines if line["question_id"] in shared], name)

    return {
        name: [_pair(before, after, line["question_id"], False) for line in worst(name)]
        for name in after.measures
    }


def changed_questions(
    before: Answered, after: Answered, shared: Collection[str]
) -> dict[str, Changed]:
    """Those that were gained and lost. The largest changes of each benchmark come first."""
    old, new = (side.values(is_right, shared) for side in (before, after))
    benchmarks = after.benchmarks

    def changed(sign: int) -> Changed:
        sizes = {question: sign * (new[question] - old[question]) for question in new}
        moved = sorted((q for q in sizes if sizes[q] > 0), key=lambda q: -sizes[q])
        by_benchmark: dict[str, list[str]] = {}
        for question in moved:
            by_benchmark.setdefault(benchmarks[question], []).append(question)
        turns = {question: n for part in by_benchmark.values() for n, question in enumerate(part)}
        shown = sorted(moved, key=turns.__getitem__)[:MOST_CHANGED]
        return Changed(len(moved), [_pair(before, after, q, sign > 0) for q in shown])

    return {"gained": changed(1), "lost": changed(-1)}


def _pair(before: Answered, after: Answered, question: str, is_gain: bool) -> Pair:
    """Of several samples, it takes one that shows the change."""

    def side(lines: list[Record], wanted: bool) -> Side:
        shown = min(lines, key=lambda line: line["correct"] != wanted)
        return Side(shown, sum(map(is_right, lines)), len(lines))

    old, new = side(before.lines[question], not is_gain), side(after.lines[question], is_gain)
    images = embed_images(after.folder, new.line) or embed_images(before.folder, old.line)
    return Pair(old, new, images)
