"""Questions that are about to be evaluated, and that the model's own run had for training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from common.config.load import read_config
from common.config.sections.dataset import DatasetConfig
from common.data.datasets import load_dataset
from common.data.question import Question
from common.errors import UserError
from common.evaluation.training_run import run_of


def find_leaks(questions: Sequence[Question], asked: DatasetConfig, model: str) -> Iterator[str]:
    """For users' files. A benchmark has a test split, and warns a run that trains on it."""
    if asked.name != "file" or not (run := run_of(model)):
        return
    try:
        stored = read_config(run / "config.yaml")
        if stored.task.name != "train" or stored.dataset.name != "file":
            return
        settings = _relocated(stored.dataset, asked)
        trained = set(map(_content, load_dataset(settings, stored.train.validation_limit).train))
    except UserError as error:
        yield f"Whether {run} was trained on these questions could not be checked. {error}"
        return
    if leaks := [question for question in questions if _content(question) in trained]:
        yield (
            f"{len(leaks)} of these {len(questions)} questions, such as {leaks[0].place}, are in "
            f"the training data of {run}, so the result flatters the model. "
            "Choose other rows with dataset.split or dataset.path."
        )


def _relocated(trained: DatasetConfig, asked: DatasetConfig) -> DatasetConfig:
    """The run may have started in another directory, or on another machine."""
    then, now = Path(str(trained.path)).expanduser(), Path(str(asked.path))
    if then.exists() or then.name != now.name:
        return trained
    second = trained.validation_path and (asked.validation_path or trained.validation_path)
    return replace(
        trained, path=asked.path, validation_path=second, image_folder=asked.image_folder
    )


def _content(question: Question) -> tuple[object, ...]:
    """No image is decoded: a file is known by its place, and an embedded one by its digest."""
    images = (
        i.resolve() if isinstance(i, Path) else getattr(i, "name", i) for i in question.images
    )
    return question.text, question.options, *images
