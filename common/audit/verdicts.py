"""A judge model's verdicts on the drawn responses, asked for now or stored by task=faithfulness."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from common.audit.marks import MARKS, rate_model, rate_table
from common.audit.pictures import MAX_PIXELS, Pictures
from common.audit.sample import Case, Evaluation
from common.config.sections.server import ServerConfig
from common.data.question import Question
from common.evaluation.study import Record
from common.faithfulness.measures.soundness import TALLY, Soundness

UNREADABLE, NOT_JUDGED = "unreadable", "not_judged"


@dataclass(frozen=True)
class Verdicts:
    judge: str | None
    by_response: Mapping[str, str]
    """For right answers: a mark, UNREADABLE or NOT_JUDGED."""

    @property
    def readable(self) -> dict[str, str]:
        return {response: one for response, one in self.by_response.items() if one in MARKS}


def stored_verdicts(evaluation: Evaluation) -> Verdicts | None:
    right = {one.id for one in evaluation.predictions.values() if one.correct}
    found = {
        response: _verdict(reading.value, reading.tallies)
        for response, reading in evaluation.judged.items()
        if response in right
    }
    # config.yaml names the last judge that was tried, which may have failed.
    named = (one.evidence["judge"] for one in evaluation.judged.values() if "judge" in one.evidence)
    judge = next(map(str, named), evaluation.config.task.judge.model)
    return Verdicts(judge, found) if found else None


def ask_judge(
    judge: ServerConfig, shown: Mapping[str, Sequence[Case]], pictures: Pictures, folder: Path
) -> Verdicts:
    """All models' responses go in one call, so that its messages tell no model from another."""
    questions, records = {}, {}
    for case in (case for cases in shown.values() for case in cases):
        first, images = case[0], pictures.sources[case[0].id]
        question = Question(first.question_id, first.question, first.options, first.gold, images)
        for response in case:
            if response.correct:
                questions[response.id], records[response.id] = question, asdict(response)
    soundness = Soundness(judge, folder, MAX_PIXELS)
    readings = soundness.review(list(questions.values()), list(records.values()))
    verdicts = (_verdict(reading.value, reading.tallies) for reading in readings)
    return Verdicts(judge.model, dict(zip(records, verdicts, strict=True)))


def _verdict(value: float | None, tallies: Mapping[str, bool]) -> str:
    if value is None:
        return UNREADABLE if tallies.get(TALLY) else NOT_JUDGED
    return "sound" if value else "unsound"


def rate_verdicts(drawn: Mapping[str, Sequence[Case]], model: int, verdicts: Verdicts) -> Record:
    """As the rates of marks, with the counts of the right answers that have no verdict."""
    rates = asdict(rate_model(drawn, model, verdicts.readable))
    gaps = _gaps(drawn, model, verdicts)
    return {
        "overall": rates["overall"] | _add(gaps),
        "benchmarks": {name: rate | gaps[name] for name, rate in rates["benchmarks"].items()},
    }


def judge_table(
    drawn: Mapping[str, Sequence[Case]], model: int, verdicts: Verdicts
) -> list[Sequence[str]]:
    """The header first."""
    header, *rows = rate_table(rate_model(drawn, model, verdicts.readable))
    gaps = _gaps(drawn, model, verdicts)
    # The table has a row for all benchmarks only where there are several.
    return [
        [*("Judged" if name == "Marked" else name for name in header), "Unreadable", "Not judged"],
        *(
            [*row, *map(str, counts.values())]
            for row, counts in zip(rows, [*gaps.values(), _add(gaps)], strict=False)
        ),
    ]


def _gaps(
    drawn: Mapping[str, Sequence[Case]], model: int, verdicts: Verdicts
) -> dict[str, dict[str, int]]:
    def count(cases: Sequence[Case]) -> dict[str, int]:
        right = (case[model] for case in cases if case[model].correct)
        found = Counter(verdicts.by_response.get(one.id, NOT_JUDGED) for one in right)
        return {kind: found[kind] for kind in (UNREADABLE, NOT_JUDGED)}

    return {benchmark: count(cases) for benchmark, cases in drawn.items()}


def _add(gaps: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    return {kind: sum(one[kind] for one in gaps.values()) for kind in (UNREADABLE, NOT_JUDGED)}
