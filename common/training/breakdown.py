"""Validation's figures for each set, for each part of a mix, and by a column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from common.config.sections.validation import BY_COLUMN
from common.data.question import Question
from common.errors import UserError
from common.evaluation.columns import BLANK, group_by_columns

# Each value adds to every validation's line, and is a panel in W&B.
MOST_VALUES = 100

Grades = Mapping[str, Mapping[str, bool]]
"""By question, whether its response counts towards each figure."""


@dataclass(frozen=True)
class Slice:
    """Questions that get figures of their own."""

    ids: Sequence[str]
    name: str | None
    """Of a set or a part. None stands for the run's own validation questions."""
    by: tuple[str, str] | None = None
    """A column and its value."""

    @property
    def prefix(self) -> str:
        named = [self.name] if self.name else []
        return "/".join([*named, BY_COLUMN, *self.by] if self.by else named)

    def figures(self, grades: Grades) -> dict[str, float]:
        names = ["accuracy"] if self.by else grades[self.ids[0]]
        shares = {name: fmean(grades[key][name] for key in self.ids) for name in names}
        counted = shares | {"questions": len(self.ids)}
        return {f"{self.prefix}/{name}": value for name, value in counted.items()}


def column_slices(
    name: str | None, questions: Sequence[Question], columns: Sequence[str]
) -> Iterator[Slice]:
    """None for a column in which these questions have nothing."""
    records = [{"question_id": question.id} for question in questions]
    for column, groups in group_by_columns(records, questions, columns).items():
        if len(groups) > MOST_VALUES:
            raise UserError(
                f"train.eval_by has {column}, which takes {len(groups)} values in "
                f"{name or 'the validation questions'}. Choose a column with at most {MOST_VALUES}."
            )
        if groups.keys() != {BLANK}:
            for value, group in groups.items():
                yield Slice([record["question_id"] for record in group], name, (column, value))


def summarize_slices(
    slices: Sequence[Slice], before: Mapping[str, float], after: Mapping[str, float]
) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for one in slices:
        path = ["validation_sets", one.name] if one.name else []
        path += [BY_COLUMN if one.name else "validation_by", *one.by] if one.by else []
        entry = summary
        for key in path:
            entry = entry.setdefault(key, {})
        entry["questions"] = len(one.ids)
        for when, figures in ("before", before), ("after", after):
            entry[f"accuracy_{when}"] = figures.get(f"{one.prefix}/accuracy")
    return summary
