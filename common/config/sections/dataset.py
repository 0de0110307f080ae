"""Where the questions come from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, PositiveInt

from common.config.sections.base import Section, Text

ShapesKind = Literal["colour", "sum", "difference", "neighbour", "tally"]
ShapesSplit = Literal["train", "validation", "test"]
BenchmarkName = Literal[
    "geometry3k", "m3cot", "scienceqa", "mmmu", "wemath", "mathverse", "mathvision"
]
GoldNumbers = Literal["from_0", "from_1", "text"]
MIXES = ("scs_mix", "benchmarks")
_VALIDATION_NAMES = ("validation", "valid", "val", "dev")
# The keys that one dataset alone reads.
_OWN_KEYS = {
    "shapes": ("size", "kinds", "shuffle_options", "patterns"),
    "file": ("columns", "gold_numbers", "validation_path"),
}


@dataclass(frozen=True)
class ColumnsConfig(Section):
    """The column for each role. Null tries the usual names."""

    question: Text | None = None
    options: Text | tuple[Text, ...] | None = None
    answer: Text | None = None
    images: Text | tuple[Text, ...] | None = None
    rationale: Text | None = None
    context: Text | None = None
    id: Text | None = None


@dataclass(frozen=True)
class ShapesPatterns(Section):
    """The share of the rationales that show each pattern."""

    plan: Annotated[float, Field(ge=0, le=1)] = 0.0
    eliminate: Annotated[float, Field(ge=0, le=1)] = 0.0
    verify: Annotated[float, Field(ge=0, le=1)] = 0.0


@dataclass(frozen=True)
class ValidationSet(Section):
    """Questions that training validates on beside its own, and reads as `task=eval` would."""

    name: Literal["file", BenchmarkName]
    path: Text | None = None
    split: Text | None = None
    limit: PositiveInt | None = None
    """Null is `train.eval_questions`."""
    open_questions: bool | None = None
    """Null is true for a file, and false for a benchmark."""
    image_folder: Text | None = None
    columns: ColumnsConfig = ColumnsConfig()
    gold_numbers: GoldNumbers | None = None


def _spelled_out(sets: object) -> object:
    """A path alone stands for a set's settings, and a benchmark's name for that benchmark."""

    def settings(key: object, given: object) -> object:
        name = str(key).casefold()
        default = {"name": name if name in get_args(BenchmarkName) else "file"}
        return default | (given if isinstance(given, dict) else {"path": given or None})

    if not isinstance(sets, dict):
        return sets
    return {key: settings(key, given) for key, given in sets.items()}


@dataclass(frozen=True)
class DatasetConfig(Section):
    name: Literal["shapes", "file", "scs_mix", "benchmarks", BenchmarkName]
    path: Text | None
    split: Text | None
    """Null is `train` for training, and otherwise `validation_path` or else the test split."""
    validation_split: Text | None
    limit: PositiveInt | None
    max_skipped: Annotated[float, Field(ge=0, le=1)] = 0.05
    open_questions: bool = False
    require_images: bool = False
    image_folder: Text | None = None
    paths: dict[BenchmarkName, str | None] = field(default_factory=dict)
    """The parts of a mix."""
    # Only `file` reads these.
    columns: ColumnsConfig = ColumnsConfig()
    gold_numbers: GoldNumbers | None = None
    validation_path: Text | None = None
    # Only `shapes` reads these.
    size: PositiveInt = 2000
    kinds: Annotated[tuple[ShapesKind, ...], Field(min_length=1)] = (
        "sum",
        "difference",
        "neighbour",
    )
    shuffle_options: bool = True
    patterns: ShapesPatterns = ShapesPatterns()
    leave_out: tuple[Text, ...] = ()
    """The ids of questions that are not asked, in any dataset."""
    validation_sets: Annotated[dict[str, ValidationSet], BeforeValidator(_spelled_out)] = field(
        default_factory=dict
    )

    @property
    def evaluates_validation(self) -> bool:
        """Whether an evaluation of a user's file asks the rows that training validates on."""
        if self.split is None:
            return self.validation_path is not None
        return self.name == "file" and self.split.casefold() in _VALIDATION_NAMES

    @property
    def parts(self) -> dict[str, Path | None]:
        """Each dataset's local copy, or None for the hub. A mix's `path` has a folder for each."""
        paths: dict[str, str | None] = {self.name: self.path}
        if self.name in MIXES:
            paths = {
                name: path or (self.path and f"{self.path}/{name}")
                for name, path in self.paths.items()
            }
        return {name: Path(path).expanduser() if path else None for name, path in paths.items()}


def dataset_problems(dataset: DatasetConfig) -> Iterator[str]:
    for owner, keys in _OWN_KEYS.items():
        for key in keys:
            if dataset.name != owner and getattr(dataset, key) != getattr(DatasetConfig, key):
                yield f"dataset.{key} is read by only dataset={owner}. Leave it out."
    if bool(dataset.paths) != (dataset.name in MIXES):
        yield "dataset.paths names the parts of dataset=scs_mix or benchmarks, and of no other."
    if dataset.name == "shapes":
        yield from _shapes_problems(dataset)
    elif dataset.name == "file" and dataset.path is None:
        yield "dataset=file needs dataset.path=FILE: JSON, JSONL, Parquet, CSV, TSV or XLSX."
    else:
        yield from _path_problems(dataset)


def dataset_notes(
    dataset: DatasetConfig, trains: bool, validates: bool, images: Iterable[object]
) -> Iterator[str]:
    """Settings that are not read, or that let training see what will judge it.

    They are not refused, since one command line may serve both training and evaluation.
    """
    if trains and dataset.name == "benchmarks" and dataset.split is None:
        yield (
            "dataset=benchmarks is six test sets, and a model that is trained on them cannot be "
            "judged by them. To evaluate, add task=eval."
        )
    second, split = dataset.validation_path, dataset.validation_split
    has_own_split = dataset.name == "file" and split not in (None, "validation")
    if trains:
        unvalidated = "train.eval_every=0 turns validation off"
    else:
        unvalidated = "the evaluation asks other rows. dataset.split=validation asks those"
    if second and not validates:
        yield f"dataset.validation_path is not read, since {unvalidated}."
    if has_own_split and (second or not validates):
        reason = "dataset.validation_path takes its place" if second else unvalidated
        yield f"dataset.validation_split={split} is not read, since {reason}."
    if second and validates and _resolved(second) == _resolved(str(dataset.path)):
        yield "dataset.validation_path is dataset.path, so validation asks the training rows."
    if dataset.name in MIXES and dataset.path and all(dataset.paths.values()):
        yield "dataset.path is not read, since every part has its own in dataset.paths."
    if dataset.image_folder:
        folder = Path(dataset.image_folder).expanduser().absolute()
        if not any(isinstance(image, Path) and image.is_relative_to(folder) for image in images):
            yield "dataset.image_folder is not used, since no image is given by a relative path."
    splits = (dataset.split or ("train" if trains else "test"), split if validates else None)
    if dataset.name == "shapes" and dataset.size != DatasetConfig.size and "train" not in splits:
        yield "dataset.size counts only the split train. dataset.limit counts any split."


def _resolved(path: str) -> Path:
    return Path(path).expanduser().resolve()


def compared_dataset(name: Any, path: str | None, trained: DatasetConfig) -> DatasetConfig:
    """An entry of `task.against`. Another file is read as the one that is trained on."""
    plain = DatasetConfig(name, path, None, None, None, open_questions=True)
    if name != "file":
        return plain
    return replace(plain, columns=trained.columns, gold_numbers=trained.gold_numbers)


def dataset_of_set(chosen: ValidationSet, trained: DatasetConfig) -> DatasetConfig:
    """A file with no settings of its own is read as the one that is trained on."""
    plain = compared_dataset(chosen.name, chosen.path, trained)
    is_open = chosen.name == "file" if chosen.open_questions is None else chosen.open_questions
    return replace(
        plain,
        split=chosen.split,
        limit=chosen.limit,
        open_questions=is_open,
        image_folder=chosen.image_folder,
        columns=plain.columns if chosen.columns == ColumnsConfig() else chosen.columns,
        gold_numbers=chosen.gold_numbers or plain.gold_numbers,
    )


def against_problems(against: Mapping[Any, str | None]) -> Iterator[str]:
    for name, path in against.items():
        if not Path(path).expanduser().exists() if path else name == "file":
            yield f"task.against.{name}={path} is not a folder or a file. Give a local copy."


def _path_problems(dataset: DatasetConfig) -> Iterator[str]:
    for name, path in dataset.parts.items():
        if path is not None and not (path.is_file() or path.is_dir()):
            key = f"dataset.paths.{name}" if dataset.name in MIXES else "dataset.path"
            hub = "" if name == "file" else ", or leave it out to use the hub"
            yield f"{key}={path} is not a folder or a file. Give a local copy{hub}."
    if dataset.validation_path and not Path(dataset.validation_path).expanduser().is_file():
        yield f"dataset.validation_path={dataset.validation_path} is not a file."
    if dataset.image_folder and not Path(dataset.image_folder).expanduser().is_dir():
        yield f"dataset.image_folder={dataset.image_folder} is not a folder."


def _shapes_problems(dataset: DatasetConfig) -> Iterator[str]:
    if dataset.path is not None:
        yield (
            f"dataset.path={dataset.path} is set, but dataset=shapes is generated. "
            "Name the dataset too, such as dataset=geometry3k or dataset=file."
        )
    splits = get_args(ShapesSplit)
    for key, split in ("split", dataset.split), ("validation_split", dataset.validation_split):
        if split is not None and split not in splits:
            yield f"dataset.{key}={split} does not exist. Use one of {', '.join(splits)}."
