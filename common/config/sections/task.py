"""The settings of the tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from common.config.sections.base import Section


@dataclass(frozen=True)
class TaskConfig(Section):
    name: Literal["train", "eval", "score", "check", "probe", "audit", "report"]


def input_problems(path: str | None) -> Iterator[str]:
    if path is None:
        yield "task=score needs input=FILE: JSON lines, each with `response` and `options`."
    elif not Path(path).expanduser().is_file():
        yield f"input={path} is not a file. Give the path of a JSON lines file."
