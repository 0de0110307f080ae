"""Which model was trained from which, as far as their names and their runs' folders tell."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from common.config.load import read_config
from common.formats import DamagedFile, read_versioned
from common.tracking.lineage import read_lineage

_Stage = tuple[Path, float]
"""A run's folder and a step. A model of no run is its own name, at step 0."""


def is_trained_from(model: str, source: str) -> bool:
    (run, step), own = _stage(source), _stage(model)
    return (run, step) != own and any(run == at and step <= n for at, n in _history(own))


def common_source(models: Sequence[str]) -> str | None:
    """The one that most of the others were trained from, if any was."""
    heirs = {one: sum(is_trained_from(other, one) for other in models) for one in models}
    return max((one for one in heirs if heirs[one]), key=heirs.__getitem__, default=None)


def _stage(model: str) -> _Stage:
    """It goes by the name, since a model is often deleted once it has been evaluated."""
    path = Path(model).expanduser().resolve()
    if path.parent.name == "checkpoints" and (step := re.fullmatch(r"step_([0-9]+)", path.name)):
        return path.parent.parent, int(step[1])
    if path.name == "best":
        with suppress(DamagedFile, KeyError, TypeError):
            # Half a step, so that it follows start/ even where no step was better.
            return path.parent, read_versioned(path.parent / "summary.json")["best_step"] + 0.5
        return path.parent, 0.5
    steps = {"start": 0, "final": math.inf}
    return (path.parent, steps[path.name]) if path.name in steps else (path, 0)


def _history(stage: _Stage) -> Iterator[_Stage]:
    """The stage itself, and where each run before it was left."""
    seen = set()
    while (run := stage[0]) not in seen:
        seen.add(run)
        yield stage
        with suppress(DamagedFile):
            if origin := read_lineage(run).get("branched"):
                stage = Path(origin["run"]).expanduser().resolve(), origin["step"]
            elif (config := read_config(run / "config.yaml")).task.name == "train":
                stage = _stage(config.model.name)
