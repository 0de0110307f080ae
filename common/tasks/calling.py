"""Runs a task from a Python program, and reads what it wrote."""

import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from common.config import load
from common.config.messages import as_user_errors
from common.config.schema import Config
from common.errors import UserError
from common.formats import read_records, read_versioned
from common.tasks.dispatch import run_task
from common.tracking.run_folder import RunFolder

Folder = str | PathLike[str]


def compose_config(overrides: Sequence[str] = ()) -> Config:
    """The checked config of a command line's overrides, given as a list or as one text."""
    words = split_overrides(overrides)
    with as_user_errors():
        if sweep := load.first_sweep(words):
            raise UserError(f"{sweep} asks for a sweep, and those run from the command line.")
        config = load.compose_config(words)
    load.warn_of_unread([config], words)
    return config


def train(config: Config | Sequence[str]) -> Path:
    """Takes a config or the command line's overrides, and returns the run's folder."""
    return _run("train", config if isinstance(config, Config) else compose_config(config))


def evaluate(config: Config | Sequence[str]) -> Path:
    """As `train`, for `task=eval`."""
    if not isinstance(config, Config):
        config = compose_config(["task=eval", *split_overrides(config)])
    return _run("eval", config)


def read_summary(folder: Folder) -> dict[str, Any]:
    return read_versioned(_existing(_run_folder(folder).summary_file))


def read_metrics(folder: Folder) -> list[dict[str, Any]]:
    """A record for each step that has finished."""
    return list(read_records(_existing(_run_folder(folder).metrics_file)))


def split_overrides(overrides: Sequence[str]) -> list[str]:
    if not isinstance(overrides, Sequence) or not all(isinstance(one, str) for one in overrides):
        raise UserError(f"{overrides!r} must be KEY=VALUE texts, as in ['seed=1'] or 'seed=1'.")
    try:
        return shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    except ValueError as error:
        raise UserError(f"{overrides!r} cannot be split into overrides: {error}.") from None


def _run(task: str, config: Config) -> Path:
    if config.task.name != task:
        raise UserError(f"The config has task={config.task.name}. Compose it with task={task}.")
    run_task(config)
    return _run_folder(config.output_dir).path.resolve()


def _run_folder(folder: Folder) -> RunFolder:
    return RunFolder(Path(folder).expanduser())


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise UserError(f"{file} does not exist. Give the folder of a run that has got that far.")
    return file
