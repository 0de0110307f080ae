"""What follows from the marks and the verdicts, as summary.json, drawn.jsonl and tables have it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from common.audit.agreement import Agreement, agree, agreement_table
from common.audit.difference import Differences, compare_marks, describe_unpaired, difference_table
from common.audit.marks import ModelRates, rate_model, rate_table
from common.audit.sample import Case, Evaluation
from common.audit.verdicts import Verdicts, judge_table, rate_verdicts
from common.evaluation.study import Record


@dataclass(frozen=True)
class Table:
    caption: str
    rows: Sequence[Sequence[str]]
    """The header first."""
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Findings:
    evaluations: Sequence[Evaluation]
    drawn: Mapping[str, Sequence[Case]]
    marks: Mapping[str, str]
    other_marks: Mapping[str, str]
    verdicts: Sequence[Verdicts | None]
    """For each model, if it has been judged."""

    @cached_property
    def rates(self) -> dict[str, ModelRates]:
        models = enumerate(self.evaluations)
        return {one.label: rate_model(self.drawn, n, self.marks) for n, one in models}

    @cached_property
    def differences(self) -> Differences | None:
        is_pair = len(self.evaluations) > 1
        return compare_marks(self.drawn, self.marks) if is_pair and self.marks else None

    @cached_property
    def agreements(self) -> dict[str, Agreement]:
        found = {"other_marks": agree(self.marks, self.other_marks)} if self.other_marks else {}
        if self.marks and self._judged:
            # Two models that wrote the same text share a mark, which counts once.
            read = {k: v for _, one in reversed(self._judged) for k, v in one.readable.items()}
            found["judge"] = agree(self.marks, read)
        return found

    @property
    def _judged(self) -> list[tuple[int, Verdicts]]:
        return [(model, one) for model, one in enumerate(self.verdicts) if one]

    def summary(self) -> Record:
        summary: Record = {"models": {label: asdict(one) for label, one in self.rates.items()}}
        if self.differences:
            first, second = self.rates
            summary["difference"] = {"baseline": first, "model": second} | asdict(self.differences)
        for model, one in self._judged:
            rates = {"judge": one.judge} | rate_verdicts(self.drawn, model, one)
            summary.setdefault("judged", {})[self.evaluations[model].label] = rates
        if self.agreements:
            summary["agreement"] = {name: asdict(one) for name, one in self.agreements.items()}
        return summary

    def tables_of_marks(self) -> list[Table]:
        tables = [Table(label, rate_table(rates)) for label, rates in self.rates.items()]
        if self.differences:
            first, second = self.rates
            caption = f"Unfaithful where both are right: {second} (second) less {first} (first)"
            remarks = describe_unpaired(self.differences.overall)
            tables.append(Table(caption, difference_table(self.differences), remarks))
        return tables + self._agreement("other_marks", "the other marks")

    def tables_of_judge(self) -> list[Table]:
        tables = [
            Table(
                f"{self.evaluations[model].label}, as judged by {one.judge}",
                judge_table(self.drawn, model, one),
            )
            for model, one in self._judged
        ]
        return tables + self._agreement("judge", "the judge")

    def _agreement(self, key: str, other: str) -> list[Table]:
        if not (found := self.agreements.get(key)):
            return []
        remarks = [found.remark] if found.remark else []
        return [Table(f"Agreement of the marks with {other}", agreement_table(found), remarks)]

    def lines(self, shown: Mapping[str, Sequence[Case]]) -> Iterator[Record]:
        """One for each response. `shown` is the draw with its sides as the page has them."""
        models = list(zip(self.evaluations, self.verdicts, strict=True))
        for benchmark, cases in self.drawn.items():
            for place, (case, sides) in enumerate(zip(cases, shown[benchmark], strict=True), 1):
                for side, response in enumerate(sides, 1):
                    # By identity, since two models may have written the same text.
                    model = next(n for n, one in enumerate(case) if one is response)
                    evaluation, verdicts = models[model]
                    yield {
                        "benchmark": benchmark,
                        "place": place,
                        "side": side,
                        "question_id": response.question_id,
                        "question": response.question,
                        "model": evaluation.label,
                        "folder": str(evaluation.folder),
                        "id": response.id,
                        "response": response.response,
                        "correct": response.correct,
                        "mark": self.marks.get(response.id),
                        "other_mark": self.other_marks.get(response.id),
                        "judge": verdicts.by_response.get(response.id) if verdicts else None,
                    }
