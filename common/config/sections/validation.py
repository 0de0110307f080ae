"""The sets and the measures that a run's validation is given, and the names that they may have."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from common.config.sections.dataset import MIXES, BenchmarkName, DatasetConfig, ValidationSet

# What follows `eval/` in the metrics of the measures, and in those by a column.
MEASURED, BY_COLUMN = "faithfulness", "by"


def set_problems(dataset: DatasetConfig) -> Iterator[str]:
    for name, chosen in dataset.validation_sets.items():
        key = f"dataset.validation_sets.{name}"
        if not re.fullmatch(r"[\w-]+", name) or name in (MEASURED, BY_COLUMN):
            yield (
                f"{key} has a name that cannot head its metrics. Use letters, digits, - and _, "
                f"and neither `{MEASURED}` nor `{BY_COLUMN}`."
            )
        elif dataset.name in MIXES and name in dataset.paths:
            yield (
                f"{key} has the name of a part of dataset={dataset.name}, which has figures of its "
                f"own. Give it another, as in +{key}_test.name={name}, with its `path` beside that."
            )
        yield from _source_problems(key, chosen)


def _source_problems(key: str, chosen: ValidationSet) -> Iterator[str]:
    if chosen.name == "file" and not chosen.path:
        yield (
            f"{key} needs the path of a file. Only these come from the hub: "
            f"{', '.join(get_args(BenchmarkName))}."
        )
    if chosen.path and not Path(chosen.path).expanduser().exists():
        hub = "" if chosen.name == "file" else ", or null for the hub"
        yield f"{key}={chosen.path} is not a folder or a file. Give a local copy{hub}."
    if chosen.image_folder and not Path(chosen.image_folder).expanduser().is_dir():
        yield f"{key}.image_folder={chosen.image_folder} is not a folder."
    for setting in "columns", "gold_numbers":
        if chosen.name != "file" and getattr(chosen, setting) != getattr(ValidationSet, setting):
            yield f"{key}.{setting} is read only for a file of your own. Leave it out."
