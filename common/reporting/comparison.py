"""Two evaluations, or two folders of `task=faithfulness`, compared question by question."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path

from common.errors import UserError
from common.evaluation.paired import Difference, compare, corrected
from common.evaluation.study import Record
from common.evaluation.tables import markdown_table
from common.reporting import comparable
from common.reporting.answered import Answered, is_right, measured, read_answered
from common.reporting.comparison_cases import changed_questions, worst_pairs
from common.reporting.comparison_words import (
    HEADINGS,
    answer_on_accuracy,
    answer_on_faithfulness,
    cells,
)
from common.reporting.own_files import write_report
from common.reporting.pages import render_page


@dataclass(frozen=True)
class Comparison:
    before: Answered
    after: Answered
    questions: Collection[str]
    """Those that both were asked."""
    differences: list[Difference]
    """Accuracy first, and then each benchmark's accuracy or each measure."""
    warnings: list[str]

    @property
    def is_of_accuracy(self) -> bool:
        return self.after.task == "eval"

    @property
    def trained_on(self) -> set[str]:
        """By either model, since a fall from a trained figure says as little as a rise to one."""
        return self.before.trained_on | self.after.trained_on

    @property
    def question(self) -> str:
        if self.is_of_accuracy:
            return "Is it more accurate than before?"
        return "Is its reasoning more faithful than before?"

    @property
    def answer(self) -> str:
        accuracy, *measures = self.differences
        if self.is_of_accuracy:
            return answer_on_accuracy(accuracy)
        return answer_on_faithfulness(measures, self.trained_on)

    @property
    def record(self) -> Record:
        """For a summary.json."""
        return {
            "before_model": self.before.model,
            "after_model": self.after.model,
            "questions": len(self.questions),
            "answer": self.answer,
            "differences": {
                one.name: asdict(one) | {"trained_on": one.name in self.trained_on}
                for one in self.differences
            },
            "warnings": self.warnings,
        }

    @property
    def markdown(self) -> str:
        """The answer, the table, and what must be read with it."""
        rows = [
            [one.name + " (trained on)" * (one.name in self.trained_on), *self.cells(one)]
            for one in self.differences
        ]
        remarks = [f"{one.name}: {one.remark}" for one in self.differences if one.remark]
        parts = [
            f"{self.question} {self.answer}",
            markdown_table(("Figure", *HEADINGS), rows),
            "\n".join(f"- {line}" for line in [*self.warnings, *remarks]),
        ]
        return "\n\n".join(filter(None, parts))

    def cells(self, one: Difference) -> list[str]:
        return cells(one, as_percent=self.is_of_accuracy)


def write_comparison(before: Path, after: Path, output_dir: Path) -> Comparison:
    """Writes `output_dir/report.html`, and prints nothing."""
    comparison = compare_folders(before, after)
    sides = comparison.before, comparison.after, comparison.questions
    ends = [abs(end) for one in comparison.differences for end in one.interval or ()]
    html = render_page(
        "comparison.html.jinja",
        comparison=comparison,
        reach=next(reach for reach in (0.05, 0.1, 0.2, 0.5, 1) if max(ends) <= reach),
        worst={} if comparison.is_of_accuracy else worst_pairs(*sides),
        changed=changed_questions(*sides) if comparison.is_of_accuracy else {},
    )
    write_report({output_dir / "report.html": html.encode()}, f"'[{before},{after}]'")
    return comparison


def compare_folders(before: Path, after: Path) -> Comparison:
    if before.resolve() == after.resolve():
        raise UserError(f"input names {before} twice. Give two different folders.")
    old, new = read_answered(before), read_answered(after)
    if old.task != new.task:
        raise UserError(
            f"{before} holds task={old.task} and {after} task={new.task}. Give two of one kind."
        )
    shared = comparable.shared_questions(old, new)
    warnings = [
        *comparable.order_warnings(old, new),
        *comparable.question_warnings(old, new),
        *comparable.setting_warnings(old, new),
    ]
    return Comparison(old, new, shared, _differences(old, new, shared), warnings)


def _differences(old: Answered, new: Answered, shared: Collection[str]) -> list[Difference]:
    def figure(
        name: str,
        of_line: Callable[[Record], float | None],
        among: Collection[str] = shared,
        groups: dict[str, str] | None = None,
    ) -> Difference:
        before, after = ({name: side.values(of_line, among)} for side in (old, new))
        return compare(before, after, groups)[0]

    if new.task == "faithfulness":
        names = dict.fromkeys([*new.measures, *old.measures])
        return corrected([figure("accuracy", is_right), *(figure(n, measured(n)) for n in names)])
    groups = {question: name for question, name in new.benchmarks.items() if question in shared}
    benchmarks = dict.fromkeys(groups.values())
    if len(benchmarks) == 1:
        return [figure("accuracy", is_right)]
    parts = [figure(b, is_right, {q for q in groups if groups[q] == b}) for b in benchmarks]
    return corrected([figure("average accuracy", is_right, groups=groups), *parts])
