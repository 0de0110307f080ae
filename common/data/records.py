"""A row as its file holds it, before anything is made of it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

MAX_ROW_SIZE = 64_000_000
"""Characters, with the images that the row embeds."""
TOO_LARGE = f"the row is above the limit of {MAX_ROW_SIZE // 10**6} MB"
ARROW_BATCH = 64


@dataclass(frozen=True)
class Record:
    place: str
    """The file and the row, as a person would look them up."""
    fields: dict[str, Any] = field(default_factory=dict)
    fault: str | None = None
    key: str | None = None
    """The name that the row is filed under, in a JSON object or as a folder."""
    remarks: tuple[str, ...] = ()
    """What was dropped from it or may be misread. The user is told how many rows have each."""


class WrittenFloat(float):
    """A JSON number that prints as it was written, so that the option 1.50 keeps its zero."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = str(written)
        return number

    def __str__(self) -> str:
        return self.written


parse_json = partial(json.loads, parse_float=WrittenFloat)


def arrow_records(batches: Iterable[Any], name: object) -> Iterator[Record]:
    rows = (row for batch in batches for row in batch.to_pylist())
    return (Record(f"{name}, row {number}", row) for number, row in enumerate(rows, start=1))


def as_record(place: str, row: object, key: str | None = None) -> Record:
    fields, fault = (row, None) if isinstance(row, dict) else ({}, "the row is not a JSON object")
    return Record(place, fields, fault, key)
