"""The training and validation questions that a config asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from common.config.sections.dataset import DatasetConfig
from common.data.geometry3k import read_geometry3k
from common.data.question import Question, Skipped
from common.data.shapes import read_shapes
from common.seeding import derive_seed

HOLD_OUT_ONE_IN = 10


@dataclass(frozen=True)
class Dataset:
    train: list[Question]
    validation: list[Question]
    skipped: list[Skipped]

    def without(self, found: Sequence[str | None]) -> "Dataset":
        """Moves questions to `skipped`, given a fault or None for each of train + validation."""
        questions = self.train + self.validation
        faults = {q.id: fault for q, fault in zip(questions, found, strict=True) if fault}
        return Dataset(
            [question for question in self.train if question.id not in faults],
            [question for question in self.validation if question.id not in faults],
            self.skipped + [Skipped(*fault) for fault in faults.items()],
        )


def load_dataset(config: DatasetConfig, validation_limit: int | None = None) -> Dataset:
    """A `validation_limit` of 0 reads no validation split and holds nothing out."""
    rows = _read(config, config.split)
    held_out: Sequence[Question | Skipped] = []
    if validation_limit != 0:
        if config.validation_split is not None and config.validation_split != config.split:
            held_out = _read(config, config.validation_split)
        else:
            held_out = [row for row in rows if _is_held_out(row.id)]
            rows = [row for row in rows if not _is_held_out(row.id)]
    return Dataset(
        [row for row in rows if isinstance(row, Question)][: config.limit],
        [row for row in held_out if isinstance(row, Question)][:validation_limit],
        [row for row in [*rows, *held_out] if isinstance(row, Skipped)],
    )


def _read(config: DatasetConfig, split: str) -> Sequence[Question | Skipped]:
    if config.name == "shapes":
        return read_shapes(config, split)
    return read_geometry3k(Path(config.path or ".").expanduser(), split)


def _is_held_out(question_id: str) -> bool:
    return derive_seed("hold out", question_id) % HOLD_OUT_ONE_IN == 0
