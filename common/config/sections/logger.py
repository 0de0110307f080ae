"""Where metrics go besides metrics.jsonl."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from common.config.sections.base import Section, Text

SUMMARISED_TASKS = ("train", "eval", "faithfulness")


@dataclass(frozen=True)
class LoggerConfig(Section):
    name: Literal["local", "wandb"]
    # Only W&B reads these.
    project: Text | None = None
    group: Text | None = None
    job_type: Text | None = None


def logger_problems(logger: LoggerConfig, task: str) -> Iterator[str]:
    # A plan takes a training command as it is.
    if logger.name == "wandb" and task not in (*SUMMARISED_TASKS, "plan"):
        yield f"logger=wandb has nothing to log for task={task}. Leave it out."
