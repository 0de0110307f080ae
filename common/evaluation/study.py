"""What a task measures. The runner does the rest: loading, workers, resuming and files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from common.data.question import Question
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.sampler import Sampler

Record = dict[str, Any]


class Study(Protocol):
    @property
    def log_name(self) -> str:
        """The file that gets the records."""

    def count_records(self, question: Question) -> int: ...

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        """Each question's records, which must not depend on the other questions."""

    def summarize(self, records: Sequence[Record]) -> Record: ...

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        """Writes any plot, and returns the tables as Markdown."""


@runtime_checkable
class Surveying(Protocol):
    """A study that needs all the questions, and not only the batch that it measures."""

    def among(self, questions: Sequence[Question]) -> Study: ...


@runtime_checkable
class Reviewing(Protocol):
    """A study that adds to its records once the model has answered, on one worker."""

    def review(self, records: Sequence[Record], folder: Path) -> list[Record]: ...


@dataclass(frozen=True)
class ProbeSettings:
    """What every study that cuts responses and resamples them is built from."""

    ratios: Sequence[float]
    resamples: int
    decoding: Decoding
    seed: int
    log_name: str = "probe.jsonl"


def question_record(question: Question) -> Record:
    return {
        "dataset": question.source,
        "question_id": question.id,
        "question": question.text,
        "options": question.options,
        "gold": question.gold,
    }


def by_dataset(records: Sequence[Record]) -> dict[str, list[Record]]:
    grouped: dict[str, list[Record]] = {}
    for record in records:
        grouped.setdefault(record["dataset"], []).append(record)
    return grouped
