"""Tells the rows of a further validation set from the run's own, by their ids and in messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace

from common.config.sections.dataset import ValidationSet
from common.data.question import Question, Skipped
from common.errors import UserError

_OWN_KEYS = "|".join(one.name for one in fields(ValidationSet))


def source_of_set(name: str) -> str:
    """Not the benchmark's name, which the training questions may have too."""
    return f"validation_sets.{name}"


def question_of_set(name: str, question: Question) -> Question:
    return replace(question, id=f"{name}:{question.id}", source=source_of_set(name))


def skipped_of_set(name: str, row: Skipped) -> Skipped:
    reason, source = with_keys_of_set(name, row.reason), source_of_set(name)
    return replace(row, id=f"{name}:{row.id}", reason=reason, source=source)


def with_keys_of_set(name: str, message: str) -> str:
    """A reader's advice names keys such as `dataset.split`, which would change the run's data."""
    key = rf"(?<![\w/.-])dataset\.({_OWN_KEYS})\b"
    return re.sub(key, lambda found: f"dataset.validation_sets.{name}.{found[1]}", message)


@contextmanager
def reading_set(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        reason = with_keys_of_set(name, str(error))
        raise UserError(f"dataset.validation_sets.{name} cannot be read. {reason}") from error
