"""The questions that a config asks for, to train on or to evaluate."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from common.config.parts import DataSettings
from common.config.schema import PromptConfig
from common.config.sections.dataset import DatasetConfig, dataset_notes, dataset_of_set
from common.data.entries import Entry
from common.data.question import Question, Skipped
from common.data.splits import Part, ValidationKind
from common.data.validation_sets import (
    question_of_set,
    reading_set,
    skipped_of_set,
    with_keys_of_set,
)
from common.errors import UserError


@dataclass(frozen=True)
class Dataset:
    questions: list[Question]
    """All that will be asked, in the source's order."""
    skipped: list[Skipped]
    notes: list[str] = field(default_factory=list)
    validating: Mapping[str, ValidationKind] = field(default_factory=dict)
    """By id: whether it was held out of the training split, or has a split of its own."""
    ids_of_sets: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By the name of each of `dataset.validation_sets`."""

    @cached_property
    def train(self) -> list[Question]:
        others = {*self.validating, *(question.id for question in self.further)}
        return [question for question in self.questions if question.id not in others]

    @cached_property
    def validation(self) -> list[Question]:
        return [question for question in self.questions if question.id in self.validating]

    @cached_property
    def sets(self) -> dict[str, list[Question]]:
        named = self.ids_of_sets.items()
        return {name: [one for one in self.questions if one.id in ids] for name, ids in named}

    @cached_property
    def further(self) -> list[Question]:
        """The questions of all the sets, which are no part of `validation`."""
        return [question for questions in self.sets.values() for question in questions]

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
    settings = config.dataset, config.train.validation_limit, config.prompt.row_system
    return with_validation_sets(load_dataset(*settings), *settings)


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


def with_validation_sets(
    dataset: Dataset, config: DatasetConfig, validation_limit: int | None, row_system: bool
) -> Dataset:
    """They come last, and so change neither the order of training nor the run's own validation."""
    for name, chosen in config.validation_sets.items() if validation_limit != 0 else ():
        settings = dataset_of_set(replace(chosen, limit=chosen.limit or validation_limit), config)
        with reading_set(name):
            dataset = _joined(dataset, name, load_evaluation(settings, row_system))
    return dataset


def _joined(dataset: Dataset, name: str, added: Dataset) -> Dataset:
    questions = [question_of_set(name, question) for question in added.questions]
    skipped = [skipped_of_set(name, row) for row in added.skipped]
    ids = {question.id for question in questions}
    taken = {question.id for question in dataset.questions} | {row.id for row in dataset.skipped}
    if twice := taken & (ids | {row.id for row in skipped}):
        raise UserError(f"The run's data has the id {min(twice)} too. Give the set another name.")
    return replace(
        dataset,
        questions=dataset.questions + questions,
        skipped=dataset.skipped + skipped,
        notes=dataset.notes + [with_keys_of_set(name, note) for note in added.notes],
        ids_of_sets={**dataset.ids_of_sets, name: ids},
    )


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
