"""Where the questions come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveInt

from common.config.sections.base import Section, Text

ShapesKind = Literal["colour", "sum", "difference", "neighbour"]
ShapesSplit = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class DatasetConfig(Section):
    name: Text
    path: Text | None
    split: Text
    validation_split: Text | None
    limit: PositiveInt | None
    # Only `shapes` reads these.
    size: PositiveInt = 2000
    kinds: Annotated[tuple[ShapesKind, ...], Field(min_length=1)] = (
        "sum",
        "difference",
        "neighbour",
    )
    shuffle_options: bool = True


def dataset_problems(dataset: DatasetConfig) -> Iterator[str]:
    if dataset.name != "shapes":
        for key in ("size", "kinds", "shuffle_options"):
            if getattr(dataset, key) != getattr(DatasetConfig, key):
                yield f"dataset.{key} is read by only dataset=shapes. Leave it out."
    if dataset.name == "shapes":
        if dataset.path is not None:
            yield (
                f"dataset.path={dataset.path} is set, but dataset=shapes is generated. "
                "Name the dataset too, such as dataset=geometry3k."
            )
        splits = get_args(ShapesSplit)
        for key, split in ("split", dataset.split), ("validation_split", dataset.validation_split):
            if split is not None and split not in splits:
                yield f"dataset.{key}={split} does not exist. Use one of {', '.join(splits)}."
    elif dataset.name != "geometry3k":
        yield f"dataset={dataset.name} is not in this release. Use shapes or geometry3k."
    elif dataset.path is None:
        yield "dataset=geometry3k needs dataset.path=FOLDER, a copy of the original with train/."
    elif not Path(dataset.path).expanduser().is_dir():
        yield f"dataset.path={dataset.path} is not a folder. Give the folder that holds train/."
