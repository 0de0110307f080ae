"""The questions that a config asks for, to train on or to evaluate."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from common.config.parts import DataSettings
from common.config.schema import PromptConfig
from common.config.sections.dataset import DatasetConfig, dataset_notes
from common.data.entries import Entry
from common.data.question import Question, Skipped
from common.data.splits import Part, ValidationKind


@dataclass(frozen=True)
class Dataset:
    questions: list[Question]
    """All that will be asked, in the source's order."""
    skipped: list[Skipped]
    notes: list[str] = field(default_factory=list)
    validating: Mapping[str, ValidationKind] = field(default_factory=dict)
    """By id: whether it was held out of the training split, or has a split of its own."""

    @cached_property
    def train(self) -> list[Question]:
        return [question for question in self.questions if question.id not in self.validating]

    @cached_property
    def validation(self) -> list[Question]:
        return [question for question in self.questions if question.id in self.validating]

    def without(self, faults: Sequence[str | None]) -> "Dataset":
        """Moves questions to `skipped`, given a fault or None for each."""
        pairs = list(zip(self.questions, faults, strict=True))
        faulty = [Skipped(q.id, fault, q.place, q.source) for q, fault in pairs if fault]
        kept = [question for question, fault in pairs if not fault]
        return replace(self, questions=kept, skipped=self.skipped + faulty)


class _TaskSettings(DataSettings, Protocol):
    @property
    def prompt(self) -> PromptConfig: ...


def load_for_task(config: _TaskSettings) -> Dataset:
    """For a task that asks a model."""
    if config.task.name != "train":
        return load_evaluation(config.dataset, config.prompt.row_system)
    return load_dataset(config.dataset, config.train.validation_limit, config.prompt.row_system)


def load_dataset(
    config: DatasetConfig, validation_limit: int | None = None, row_system: bool = False
) -> Dataset:
    """A `validation_limit` of 0 reads no validation split and holds nothing out."""
    return divide(list(open_parts(config, row_system)), config, validation_limit)


def divide(parts: Sequence[Part], config: DatasetConfig, validation_limit: int | None) -> Dataset:
    entries: list[Entry] = []
    validating: dict[str, ValidationKind] = {}
    validates = validation_limit != 0
    for number, part in enumerate(parts):
        rows = part.read(split := part.main_split(trains=config.name != "benchmarks"))
        # The parts of a mix share the limit evenly.
        share = validation_limit and len(range(number, validation_limit, len(parts)))
        validation, kind = part.validation(split, rows) if validates else ([], "validation")
        validation = _first(validation, share)
        validating |= {entry.item.id: kind for entry in validation}
        if kind == "validation":
            entries += _first(rows, config.limit) + validation
        else:
            kept = _first([entry for entry in rows if not entry.held_out], config.limit)
            used = {entry.item.id for entry in validation + kept}
            entries += [entry for entry in rows if entry.item.id in used]
    return replace(_gather(entries, parts, config, True, validates), validating=validating)


def load_evaluation(config: DatasetConfig, row_system: bool = False) -> Dataset:
    """`dataset.split`, by default the published test split, with nothing held out."""
    parts = list(open_parts(config, row_system))
    entries = [entry for part in parts for entry in _first(part.evaluation(), config.limit)]
    return _gather(entries, parts, config, False, config.evaluates_validation)


def open_parts(config: DatasetConfig, row_system: bool = False) -> Iterator[Part]:
    return (Part.open(name, path, config, row_system) for name, path in config.parts.items())


def _first(entries: list[Entry], questions: int | None) -> list[Entry]:
    """The rows up to that many questions."""
    ends = [0] + [n for n, entry in enumerate(entries, 1) if isinstance(entry.item, Question)]
    return entries if questions is None or questions >= len(ends) else entries[: ends[questions]]


def _gather(
    rows: list[Entry], parts: Sequence[Part], config: DatasetConfig, trains: bool, validates: bool
) -> Dataset:
    questions = [entry.item for entry in rows if isinstance(entry.item, Question)]
    skipped = [entry.item for entry in rows if isinstance(entry.item, Skipped)]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    paths = (image for question in questions for image in question.images)
    return Dataset(questions, skipped, [*notes, *dataset_notes(config, trains, validates, paths)])
