"""The settings of the tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from common.config.sections.base import Section, Text
from common.config.sections.dataset import BenchmarkName
from common.config.sections.server import ServerConfig

Ratio = Annotated[float, Field(ge=0, le=1)]

# For each task that reads `input`: how many paths, of which kind, and how to write them.
_INPUTS = {
    "score": (1, "file", "input=FILE: JSON lines, each with `response` and `options`"),
    "audit": (2, "folder", "input=FOLDER, the output_dir of a task=eval, or two as input=[A,B]"),
    "report": (
        2,
        "folder",
        "input=FOLDER, which holds a run or the runs of a sweep, or two evaluations as input=[A,B]",
    ),
    "faithfulness": (1, "folder", "input=FOLDER, the output_dir of a training run, or no input"),
}
ASKING_TASKS = ("eval", "probe", "faithfulness", "check_measures")
"""They put questions to a model, and take no step of RL."""
MEASURING_TASKS = ("faithfulness", "check_measures")


@dataclass(frozen=True)
class TaskConfig(Section):
    """Each task's file in conf/task/ lists the keys that it reads.

    A new field goes last, since programs may give these by position.
    """

    name: Literal[
        "train",
        "eval",
        "score",
        "check",
        "probe",
        "audit",
        "report",
        "plan",
        "faithfulness",
        "check_measures",
    ]
    # check
    against: dict[Literal["file", BenchmarkName], Text | None] = field(default_factory=dict)
    # eval
    rotate_options: bool = False
    # probe
    ratios: Annotated[tuple[Ratio, ...], Field(min_length=1)] = (0.1, 0.3, 0.5, 0.7, 0.9)
    resamples: Annotated[int, Field(ge=2)] = 4
    study: Text | None = None
    needs_shapes: bool = False
    # audit
    questions: PositiveInt = 100
    marks: Text | None = None
    # report
    baseline: Text | None = None
    metric: Text | None = None
    # plan
    gpu_gb: PositiveFloat | None = None
    nodes: PositiveInt = 1
    images: NonNegativeInt = 1
    # eval
    samples: PositiveInt = 1
    server: ServerConfig = field(default_factory=ServerConfig)
    # eval and faithfulness
    by: tuple[Text, ...] = ()
    # faithfulness and check_measures
    measures: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    """None is all that can be taken."""
    # faithfulness, check_measures, audit and train
    judge: ServerConfig = field(default_factory=ServerConfig)
    # audit
    other_marks: Text | None = None
    blind: bool = False
    # check_measures
    steps: PositiveInt = 400

    @property
    def trains(self) -> bool:
        """A plan is that of a training run."""
        return self.name in ("train", "plan")


def input_problems(task: str, paths: Sequence[Path]) -> Iterator[str]:
    if task not in _INPUTS:
        if paths:
            reader = "training" if task == "train" else f"task={task}"
            yield (
                f"input={','.join(map(str, paths))} is not read by {reader}. "
                "Add task=score, or use dataset.path or model.name."
            )
        return
    most, kind, usage = _INPUTS[task]
    if not paths and task != "faithfulness":
        yield f"task={task} needs {usage}."
    elif len(paths) > most:
        yield f"input lists {len(paths)} paths, and task={task} takes {usage}."
    for path in paths:
        if not (path.is_file() if kind == "file" else path.is_dir()):
            yield f"input={path} is not a {kind}. task={task} needs {usage}."
