"""`dataset.leave_out`: going on without questions that have become unusable."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from common.config.keys import with_values
from common.config.messages import list_override
from common.config.schema import Config
from common.console import warn
from common.data.datasets import Dataset
from common.data.question import Skipped
from common.errors import UserError
from common.models.codec import UnreadableImage
from common.tracking.screened import LEFT_OUT, left_out_before


@contextmanager
def offering_to_leave_out(left_out: Collection[str]) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as fault:
        override = list_override("dataset.leave_out", [*left_out, fault.question_id])
        raise UserError(
            f"Question {fault.question_id} can no longer be asked: {fault}\n"
            f"Restore the file and repeat the command, or go on without it by adding {override}"
        ) from fault


def list_as_skipped(dataset: Dataset, left_out: Collection[str]) -> Dataset:
    """They keep their places among the questions too, since a run's order follows from those."""
    rows = [
        Skipped(question.id, LEFT_OUT, question.place, question.source, False)
        for question in dataset.questions
        if question.id in left_out
    ]
    return replace(dataset, skipped=dataset.skipped + rows)


def settle_left_out(config: Config, folder: Path, answered: Collection[str]) -> Config:
    """A study's log only grows, so it neither loses an answer nor goes back for a question."""
    typed = config.dataset.leave_out
    if kept := [name for name in typed if name in answered]:
        warn(
            f"Questions of dataset.leave_out that have their answers in {folder}, and still "
            f"count: {len(kept)}. A new output_dir gives a result without them."
        )
    passed = [name for name in left_out_before(folder) if answered and name not in typed]
    if passed:
        warn(
            f"Questions that dataset.leave_out named earlier, and that stay left out in {folder}: "
            f"{len(passed)}. A new output_dir takes them in."
        )
    return with_values(config, {"dataset.leave_out": (*typed, *passed)})


def check_left_out(dataset: Dataset, left_out: Collection[str]) -> None:
    if dataset.train and all(question.id in left_out for question in dataset.train):
        raise UserError("dataset.leave_out leaves no question.")
    ids = {question.id for question in dataset.questions} | {row.id for row in dataset.skipped}
    if unknown := [name for name in left_out if name not in ids]:
        example = f", such as {dataset.questions[0].id}" if dataset.questions else ""
        raise UserError(
            f"dataset.leave_out names {unknown[0]}, which is no question's id. "
            f"Give ids as rollouts/ and skipped.jsonl have them{example}."
        )
