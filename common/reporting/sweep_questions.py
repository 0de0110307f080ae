"""A figure of an evaluation's summary, traced back to its questions so that two jobs can pair."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from common.errors import UserError
from common.evaluation.paired import Difference, compare
from common.evaluation.study import Record
from common.reporting.answered import Answered, is_right, measured
from common.reporting.comparable import question_warnings, shared_questions

_FIGURE = re.compile(
    r"(?:benchmarks\.(?P<benchmark>.+)\.)?"
    r"(?:(?P<share>accuracy|unreadable|cut_off)|measures\.(?P<measure>[^.]+)\.value)"
)
_SHARES: dict[str, Callable[[Record], float | None]] = {
    "accuracy": is_right,
    "unreadable": lambda line: line["answer"] is None,
    "cut_off": lambda line: bool(line["cut_off"]),
}


@dataclass(frozen=True)
class QuestionFigure:
    benchmark: str | None
    share: str | None
    measure: str | None

    @classmethod
    def named(cls, metric: str) -> "QuestionFigure | None":
        """None for a figure that is no mean over questions."""
        found = _FIGURE.fullmatch(metric)
        return cls(**found.groupdict()) if found else None

    def interval(self, job: Answered) -> tuple[float, float] | None:
        """As the job's own summary has it."""
        figures = job.summary["benchmarks"][self.benchmark] if self.benchmark else job.summary
        if self.measure:
            ends = figures["measures"][self.measure].get("interval")
        else:
            ends = figures.get(f"{self.share}_interval")
        return (ends[0], ends[1]) if ends else None

    def compare(self, before: Answered, after: Answered) -> tuple[Difference | None, list[str]]:
        """The difference, if they have the same questions, and what must be read with it."""
        try:
            shared = shared_questions(before, after)
        except UserError as refusal:
            return None, [str(refusal)]
        benchmarks = after.benchmarks
        among = {one for one in shared if self.benchmark in (None, benchmarks[one])}
        of_line = measured(self.measure) if self.measure else _SHARES[str(self.share)]
        old, new = ({"": side.values(of_line, among)} for side in (before, after))
        (found,) = compare(old, new, benchmarks if after.task == "eval" else None)
        remarks = [f"{after.folder}: {found.remark}"] * bool(found.remark)
        return found, [*question_warnings(before, after), *remarks]
