"""lineage.json: the run that this one branched from, and each time that it was extended."""

from pathlib import Path
from typing import Any

from common.config.schema import Config, TrainConfig
from common.formats import read_versioned, write_versioned

FILE_NAME = "lineage.json"
LENGTH_KEYS = ("train.steps", "train.epochs")


def read_lineage(run: Path) -> dict[str, Any]:
    """Empty for a run that began at step 0 and has kept its length."""
    stored = read_versioned(run / FILE_NAME) if (run / FILE_NAME).exists() else {}
    return {key: value for key, value in stored.items() if key != "format_version"}


def add_to_lineage(run: Path, **entries: object) -> None:
    write_versioned(run / FILE_NAME, read_lineage(run) | entries)


def order_seed(run: Path, config: Config) -> int:
    """A branch asks the questions in its parent's order, whatever seed it samples with."""
    return int(read_lineage(run).get("order_seed", config.seed))


def is_longer(then: TrainConfig, now: TrainConfig, finished_at: int | None) -> bool:
    """Steps and epochs can be compared only once a run has counted its steps."""
    if now.steps is None:
        return then.steps is None and (now.epochs or 1) > (then.epochs or 1)
    steps = finished_at if then.steps is None else then.steps
    return steps is not None and now.steps > steps
