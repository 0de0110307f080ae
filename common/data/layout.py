"""The names of splits, and which of a folder's files make up each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from common.data.files import SUFFIXES
from common.errors import UserError

# Not `dev`, which MMMU has beside `validation`.
SPELLINGS = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
KNOWN_SPLITS = {"dev", "testmini", *SPELLINGS.values()}
_SHARD = re.compile(r"-\d+-of-\d+.*")


def standard_split(name: str) -> str:
    return SPELLINGS.get(name.casefold(), name.casefold())


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Near the top, as in a checkout of the authors' repository or a download from the hub."""
    levels = (folder.glob("[!.]*/" * depth + pattern) for depth in range(3))
    return [file for level in levels for file in sorted(level) if not file.name.startswith(".")]


def files_by_split(root: Path) -> dict[str, list[Path]]:
    found = files_in(root, "*")
    files = [file for file in found if file.suffix.lower() in SUFFIXES]
    if all(file.suffix == ".json" for file in files) and any(f.suffix == ".arrow" for f in found):
        raise UserError(f"{root} was written by save_to_disk. Export it with to_parquet.")
    if not files:
        raise UserError(f"{root} holds no file of these kinds: {', '.join(SUFFIXES)}.")
    folders_with = defaultdict(set)
    for file in files:
        folders_with[_name(file)].add(file.parent)
    splits = defaultdict(list)
    for file in files:
        name, inside = _name(file), file.parent.relative_to(root)
        folders = (folder.removeprefix("split=") for folder in reversed(inside.parts))
        known = next((n for n in (*folders, name) if standard_split(n) in KNOWN_SPLITS), None)
        # train_set/data.csv and test_set/data.csv are not one split.
        is_told_by_folder = inside.parts and len(folders_with[name]) > 1
        splits[known or (inside.as_posix() if is_told_by_folder else name)].append(file)
    return dict(splits)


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
