"""The folder of an evaluation or of `task=faithfulness`, read question by question."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from common.config.load import read_config
from common.config.schema import Config
from common.errors import UserError
from common.evaluation.study import Record
from common.evaluation.training_run import measures_trained_on
from common.formats import DamagedFile, read_records, read_versioned

LOGS = {"eval": "predictions.jsonl", "faithfulness": "measures.jsonl"}
SIDES = ("before", "after")
"""The folders that `task=faithfulness input=RUN` makes."""


class _Reading(BaseModel):
    value: Annotated[float, Field(ge=0, le=1, strict=True)] | None


class _Line(BaseModel, strict=True):
    dataset: str
    question_id: str
    question: str
    options: list[str]
    gold: str | None
    response: str
    answer: str | None
    cut_off: bool
    correct: bool
    rotation: int = 0
    measures: dict[str, _Reading] = {}
    images: list[str] = []


@dataclass(frozen=True)
class Answered:
    folder: Path
    config: Config
    summary: Record
    """Empty until the job has finished."""
    lines: dict[str, list[Record]]
    """By question: a line for each sample, with the options in their published order."""

    @property
    def task(self) -> str:
        return self.config.task.name

    @property
    def model(self) -> str:
        return str(self.summary.get("model", self.config.model.name))

    @property
    def records(self) -> list[Record]:
        return [line for lines in self.lines.values() for line in lines]

    @property
    def benchmarks(self) -> dict[str, str]:
        """By question."""
        return {question: lines[0]["dataset"] for question, lines in self.lines.items()}

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(n for line in self.records for n in line.get("measures", ())))

    @property
    def trained_on(self) -> set[str]:
        if not self.summary:
            return measures_trained_on(self.model)
        return {n for n, one in self.summary.get("measures", {}).items() if one.get("trained_on")}

    def values(
        self, of_line: Callable[[Record], float | None], among: Collection[str]
    ) -> dict[str, float]:
        """For each of these questions that has a value, the mean over its samples."""
        found = {
            question: [value for line in lines if (value := of_line(line)) is not None]
            for question, lines in self.lines.items()
            if question in among
        }
        return {question: fmean(values) for question, values in found.items() if values}


def is_right(line: Record) -> bool:
    return bool(line["correct"])


def measured(name: str) -> Callable[[Record], float | None]:
    return lambda line: line.get("measures", {}).get(name, {}).get("value")


def has_sides(folder: Path) -> bool:
    return all((folder / side / LOGS["faithfulness"]).is_file() for side in SIDES)


def read_answered(folder: Path) -> Answered:
    wanted = "Give the output_dir of a task=eval or a task=faithfulness."
    if has_sides(folder):
        raise UserError(f"{folder} holds two models. Give {folder / 'after'} or its before/.")
    if not (folder / "config.yaml").is_file():
        raise UserError(f"{folder} has no config.yaml. {wanted}")
    read_versioned(folder / "environment.json")
    config = read_config(folder / "config.yaml")
    if config.task.name not in LOGS:
        raise UserError(f"{folder} holds a run of task={config.task.name}. {wanted}")
    lines: dict[str, list[Record]] = {}
    for line in _checked(folder / LOGS[config.task.name], config.task.name):
        if not line.get("rotation"):
            lines.setdefault(line["question_id"], []).append(line)
    if not lines:
        raise UserError(f"{folder} has no answers yet. Run its command again, and it goes on.")
    file = folder / "summary.json"
    return Answered(folder, config, read_versioned(file) if file.exists() else {}, lines)


def _checked(log: Path, task: str) -> Iterator[Record]:
    records: Sequence[Any] = list(read_records(log)) if log.is_file() else []
    for number, record in enumerate(records, start=1):
        try:
            _Line.model_validate(record)
        except ValidationError as error:
            first = error.errors()[0]
            raise DamagedFile(
                f"{log}, line {number} is not as task={task} wrote it: "
                f"{'.'.join(map(str, first['loc']))}: {first['msg']}. Mend or delete that line."
            ) from None
        yield record
