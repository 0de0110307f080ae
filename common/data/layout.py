"""The names of splits, and which of a folder's files make up each."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from common.data.files import SUFFIXES
from common.errors import UserError

# Not `dev`, which MMMU has beside `validation`.
SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
KNOWN_SPLITS = {"dev", "testmini", *SPELLINGS.values()}
SAVE_TO_DISK_FILES = {"state.json", "dataset_info.json", "dataset_dict.json"}
_SHARD = re.compile(r"-\d+-of-\d+.*")


def standard_split(name: str) -> str:
    return SPELLINGS.get(name.casefold(), name.casefold())


def hints_at_split(name: str) -> bool:
    """As `val2014` and `test_set` do."""
    return any(word in name.casefold() for word in ("train", "val", "dev", "test"))


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Near the top, as in a checkout of the authors' repository or a download from the hub."""
    levels = (folder.glob("[!.]*/" * depth + pattern) for depth in range(3))
    return [
        file for level in levels for file in sorted(level) if not file.name.startswith((".", "~$"))
    ]


def files_by_split(root: Path) -> dict[str, list[Path]]:
    files = [file for file in files_in(root, "*") if file.suffix.lower() in SUFFIXES]
    # An output_dir may lie inside the data's folder, and its logs are no questions.
    runs = {file.parent for file in files if file.name in ("environment.json", "sweep.json")}
    files = [file for file in files if runs.isdisjoint(file.parents) or root in runs]
    # Beside other data, a workbook is more likely to be its source or its notes than a split.
    if not (files := [file for file in files if file.suffix.lower() != ".xlsx"] or files):
        raise UserError(f"{root} holds no file of these kinds: {', '.join(SUFFIXES)}.")
    if all(file.name in SAVE_TO_DISK_FILES for file in files):
        raise UserError(f"{root} was written by save_to_disk. Export it with to_parquet.")
    paths = [file.relative_to(root) for file in files]
    names_under, folders_with, splits = defaultdict(set), defaultdict(set), defaultdict(list)
    for path in paths:
        folders_with[_name(path)].add(path.parent)
        for folder in path.parents:
            names_under[folder].add(standard_split(_name(path)))
    for path in paths:
        is_repeated = len(folders_with[_name(path)]) > 1
        splits[_split_of(path, names_under, is_repeated)].append(root / path)
    return dict(splits)


def _split_of(path: Path, names_under: Mapping[Path, set[str]], is_repeated: bool) -> str:
    for folder in path.parents:
        named = folder.name.removeprefix("split=")
        # training/ is not one split if it holds train.csv and test.csv.
        if standard_split(named) in KNOWN_SPLITS and len(names_under[folder] & KNOWN_SPLITS) < 2:
            return named
    name, beside = _name(path), names_under[path.parent]
    if beside & KNOWN_SPLITS or not (is_repeated and path.parent.parts):
        return name
    # Nor are train_set/data.csv and test_set/data.csv.
    return (path.parent / name if len(beside) > 1 else path.parent).as_posix()


def one_copy(files: Sequence[Path]) -> list[Path]:
    """A split may have many shards. A copy of it in another format or deeper down is not one."""
    first = next((file for file in files if file.suffix == ".parquet"), files[0])
    return [f for f in files if (f.suffix, len(f.parts)) == (first.suffix, len(first.parts))]


def passed_over(files: Sequence[Path]) -> list[Path]:
    """Those that are taken for copies, though no file of their name is read."""
    read = set(map(_name, one_copy(files)))
    return [file for file in files if _name(file) not in read]


def _name(file: Path) -> str:
    return _SHARD.sub("", file.stem)
