"""The splits of a dataset, on the hub or in a local copy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from pathlib import Path

from common.config.sections.dataset import DatasetConfig
from common.data import layout
from common.data.attachments import Attachments
from common.data.benchmarks import BENCHMARKS
from common.data.entries import Entry, read_entries
from common.data.files import read_records
from common.data.forms import Form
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
    if name == "scienceqa" and path.is_dir():
        path = next(iter(layout.files_in(path, "problems.json")), path)
    if path.is_file():
        return _by_split_column(name, str(path), _read_files(name, config, [path]))
    if name == "geometry3k" and not layout.files_in(path, "*.parquet"):
        return _open_geometry3k(path, config)
    files = layout.files_by_split(path)
    splits = {s: partial(_read_files, name, config, layout.one_copy(files[s])) for s in files}
    source = Source(str(path), splits, None, {s: layout.passed_over(files[s]) for s in files})
    return _open_only_split(source) if name == "file" and len(files) == 1 else source


def _open_only_split(source: Source) -> Source:
    """The hub calls any lone file `train`, so the rows' own `split` cells count for more."""
    ((split, read),) = source.splits.items()
    entries = read()
    cells = {entry.split for entry in entries if entry.split}
    # In test.csv, cells such as `easy` and `hard` only divide the split further.
    are_splits = any(map(layout.hints_at_split, cells)) or not layout.hints_at_split(split)
    if len(cells) > 1 and are_splits:
        return _by_split_column("file", source.where, entries)
    return replace(source, splits={split: lambda: entries})


def _form(name: str, folder: Path, config: DatasetConfig) -> Form:
    usual = [folder, folder / "images", folder.absolute().parent, Path()]
    folders = [Path(config.image_folder).expanduser()] if config.image_folder else usual
    return BENCHMARKS[name].form(config.columns, Attachments(folders))


def _read_files(name: str, config: DatasetConfig, files: Sequence[Path]) -> list[Entry]:
    forms = {folder: _form(name, folder, config) for folder in {file.parent for file in files}}
    formed = ((file, forms[file.parent]) for file in files)
    records = ((row, form) for file, form in formed for row in read_records(file, form.is_header))
    if not (entries := read_entries(records, name, config)):
        raise UserError(f"{files[0]} holds no rows.")
    return entries


def _by_split_column(name: str, where: str, entries: list[Entry]) -> Source:
    if name == "file":
        entries = [replace(entry, split=layout.standard_split(entry.split)) for entry in entries]

    def of_split(split: str) -> list[Entry]:
        # A row that names no split might belong to any, so each reports it.
        own = (entry for entry in entries if entry.split in (split, ""))
        return [entry if entry.split else entry.refused("its `split` is empty") for entry in own]

    names = dict.fromkeys(entry.split for entry in entries if entry.split)
    return Source(where, {split: partial(of_split, split) for split in names}, entries)


def _open_geometry3k(root: Path, config: DatasetConfig) -> Source:
    def read(split: Path) -> list[Entry]:
        # Shorter names first puts the numbers in their own order.
        folders = sorted(split.glob("[!.]*/"), key=lambda folder: (len(folder.name), folder.name))
        return _read_all(map(_read_problem, folders), "geometry3k", split, config)

    if not (splits := sorted(path for path in root.iterdir() if any(path.glob("*/data.json")))):
        raise UserError(f"{root} has no SPLIT/ID/data.json. Give the folder that holds train/.")
    return Source(str(root), {split.name: partial(read, split) for split in splits})


def _read_problem(folder: Path) -> Record:
    try:
        refuse_pointer(file := folder / "data.json")
        return as_record(str(file), parse_json(file.read_bytes()), folder.name)
    except (OSError, ValueError, RecursionError) as error:
        return Record(str(file), fault=str(error), key=folder.name)


def _read_all(rows: Iterable[Record], name: str, root: Path, config: DatasetConfig) -> list[Entry]:
    return read_entries(zip(rows, repeat(_form(name, root, config))), name, config)


def _open_hub(name: str, config: DatasetConfig) -> Source:
    import datasets

    benchmark = BENCHMARKS[name]
    wanted = config.split if config.split not in (None, "test") else benchmark.test_split
    subsets = [subset and subset.format(split=wanted) for subset in benchmark.hub_configs]
    try:
        parts = [datasets.load_dataset(benchmark.hub_id, subset) for subset in subsets]
    # The hub's client raises its HTTP library's own errors, which share no base with the others.
    except Exception as error:
        key = f"dataset.paths.{name}" if config.paths else "dataset.path"
        cause = f"{benchmark.hub_id} cannot be loaded from the hub: {error}"
        raise UserError(f"{cause}\nTo use a local copy, give it as {key}.") from error

    def read(split: str) -> list[Entry]:
        # As Arrow, images stay the bytes of their files and are not decoded.
        batches = (b for part in parts for b in part[split].with_format("arrow").iter(ARROW_BATCH))
        records = arrow_records(batches, f"{benchmark.hub_id}, split {split}")
        return _read_all(records, name, Path(), config)

    return Source(benchmark.hub_id, {split: partial(read, split) for split in parts[0]})
