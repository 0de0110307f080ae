"""The splits of a dataset, on the hub or in a local copy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from common.config.sections.dataset import DatasetConfig
from common.data.attachments import Attachments
from common.data.benchmarks import BENCHMARKS
from common.data.entries import Entry, read_entries
from common.data.files import read_records
from common.data.forms import Form
from common.data.layout import (
    files_by_split,
    files_in,
    hints_at_split,
    one_copy,
    passed_over,
    standard_split,
)
from common.data.records import ARROW_BATCH, Record, arrow_records, as_record, parse_json
from common.errors import UserError
from common.lfs import refuse_pointer


@dataclass(frozen=True)
class Source:
    where: str
    splits: Mapping[str, Callable[[], list[Entry]]]
    whole: list[Entry] | None = None
    """All the rows, where the source is one file."""
    passed_over: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """By split, the files that may hold more of its rows."""


def open_source(name: str, path: Path | None, config: DatasetConfig) -> Source:
    if path is None:
        return _open_hub(name, config)
    if path.is_file():
        return _open_file(name, path, config)
    if name == "scienceqa" and (found := files_in(path, "problems.json")):
        return _open_file(name, found[0], config)
    if name == "geometry3k" and not files_in(path, "*.parquet"):
        return _open_geometry3k(path, config)
    files = files_by_split(path)
    splits = {split: partial(_read_files, name, config, one_copy(files[split])) for split in files}
    source = Source(str(path), splits, None, {split: passed_over(files[split]) for split in files})
    return _open_only_split(source) if name == "file" and len(files) == 1 else source


def _open_only_split(source: Source) -> Source:
    """The hub calls any lone file `train`, so the rows' own `split` cells count for more."""
    ((split, read),) = source.splits.items()
    entries = read()
    cells = {entry.split for entry in entries if entry.split}
    # In test.csv, cells such as `easy` and `hard` only divide the split further.
    are_splits = any(map(hints_at_split, cells)) or not hints_at_split(split)
    if len(cells) > 1 and are_splits:
        return _by_split_column("file", source.where, entries)
    return replace(source, splits={split: lambda: entries})


def _form(name: str, folder: Path, config: DatasetConfig) -> Form:
    folders = [folder, folder / "images", folder.absolute().parent, Path()]
    if config.image_folder:
        folders = [Path(config.image_folder).expanduser()]
    return BENCHMARKS[name].form(config.columns, Attachments(folders))


def _read_files(name: str, config: DatasetConfig, files: Sequence[Path]) -> list[Entry]:
    forms = {folder: _form(name, folder, config) for folder in {file.parent for file in files}}
    records = (
        (record, forms[file.parent])
        for file in files
        for record in read_records(file, forms[file.parent].is_header)
    )
    if not (entries := read_entries(records, name, config)):
        raise UserError(f"{files[0]} holds no rows.")
    return entries


def _open_file(name: str, file: Path, config: DatasetConfig) -> Source:
    return _by_split_column(name, str(file), _read_files(name, config, [file]))


def _by_split_column(name: str, where: str, entries: list[Entry]) -> Source:
    if name == "file":
        entries = [replace(entry, split=standard_split(entry.split)) for entry in entries]

    def of_split(split: str) -> list[Entry]:
        # A row that names no split might belong to any, so each reports it.
        return [
            entry if entry.split else entry.refused("its `split` is empty")
            for entry in entries
            if entry.split in (split, "")
        ]

    names = dict.fromkeys(entry.split for entry in entries if entry.split)
    return Source(where, {split: partial(of_split, split) for split in names}, entries)


def _open_geometry3k(root: Path, config: DatasetConfig) -> Source:
    def read(split: Path) -> list[Entry]:
        folders = [path for path in split.glob("[!.]*") if path.is_dir()]
        # Shorter names first puts the numbers in their own order.
        folders.sort(key=lambda folder: (len(folder.name), folder.name))
        return _read_all(map(_read_problem, folders), "geometry3k", split, config)

    splits = sorted(folder for folder in root.iterdir() if any(folder.glob("*/data.json")))
    if not splits:
        raise UserError(f"{root} has no SPLIT/ID/data.json. Give the folder that holds train/.")
    return Source(str(root), {split.name: partial(read, split) for split in splits})


def _read_problem(folder: Path) -> Record:
    file = folder / "data.json"
    try:
        refuse_pointer(file)
        return as_record(str(file), parse_json(file.read_bytes()), folder.name)
    except (OSError, ValueError, RecursionError) as error:
        return Record(str(file), fault=str(error), key=folder.name)


def _read_all(
    records: Iterable[Record], name: str, folder: Path, config: DatasetConfig
) -> list[Entry]:
    form = _form(name, folder, config)
    return read_entries(((record, form) for record in records), name, config)


def _open_hub(name: str, config: DatasetConfig) -> Source:
    import datasets

    benchmark = BENCHMARKS[name]
    wanted = config.split if config.split not in (None, "test") else benchmark.test_split
    try:
        parts = [
            datasets.load_dataset(benchmark.hub_id, part and part.format(split=wanted))
            for part in benchmark.hub_configs
        ]
    # The hub's client raises its HTTP library's own errors, which share no base with the others.
    except Exception as error:
        key = f"dataset.paths.{name}" if config.paths else "dataset.path"
        raise UserError(
            f"{benchmark.hub_id} cannot be loaded from the hub: {error}\n"
            f"To use a local copy, give it as {key}."
        ) from error

    def batches(split: str) -> Iterator[Any]:
        # As Arrow, images stay the bytes of their files and are not decoded.
        for part in parts:
            yield from part[split].with_format("arrow").iter(ARROW_BATCH)

    def read(split: str) -> list[Entry]:
        records = arrow_records(batches(split), f"{benchmark.hub_id}, split {split}")
        return _read_all(records, name, Path(), config)

    return Source(benchmark.hub_id, {split: partial(read, split) for split in parts[0]})
