"""The rows of a JSON, JSON lines, Parquet, CSV, TSV or Excel file."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from common.data import records, sheets
from common.data.records import MAX_ROW_SIZE, TOO_LARGE, Record, as_record, parse_json
from common.data.tables import IsHeader, read_table
from common.errors import UserError
from common.lfs import refuse_pointer

SUFFIXES = (".json", ".jsonl", ".ndjson", ".parquet", ".csv", ".tsv", ".xlsx")
_TWO_OBJECTS = r"\s*\{.*\}[ \t]*+\n\s*+[^,}\]]"


def read_records(file: Path, is_header: IsHeader) -> Iterator[Record]:
    if (suffix := file.suffix.lower()) not in SUFFIXES:
        raise UserError(f"{file} is not in a format that can be read. Use {', '.join(SUFFIXES)}.")
    try:
        refuse_pointer(file)
        with file.open(encoding="utf-8-sig") as text:
            if suffix == ".parquet":
                yield from _read_parquet(file)
            elif suffix == ".xlsx":
                yield from sheets.read_workbook(file, is_header)
            elif suffix in (".csv", ".tsv"):
                yield from read_table(text, file, is_header)
            elif _is_lines(text, suffix):
                yield from _read_lines(text, file)
            else:
                yield from _read_document(text, file, is_header)
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error}") from error


def _is_lines(text: IO[str], suffix: str) -> bool:
    """`datasets` and pandas write JSON lines under the name .json, and people lists as .jsonl."""
    start = text.read(MAX_ROW_SIZE if suffix == ".json" else 100)
    text.seek(0)
    return bool(re.match(_TWO_OBJECTS if suffix == ".json" else r"(?!\s*\[\s*\{)", start))


def _read_lines(text: IO[str], file: Path) -> Iterator[Record]:
    for number, line in enumerate(iter(partial(text.readline, MAX_ROW_SIZE), ""), start=1):
        place = f"{file}, line {number}"
        if len(line) == MAX_ROW_SIZE and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = text.readline(MAX_ROW_SIZE)
            yield Record(place, fault=TOO_LARGE)
        # Files that were joined with `cat` have a byte-order mark in the middle.
        elif line := line.lstrip("\ufeff").rstrip():
            try:
                yield as_record(place, parse_json(line))
            except (ValueError, RecursionError) as error:
                yield Record(place, fault=f"it is not JSON: {error}".replace("line 1 ", ""))


def _read_document(text: IO[str], file: Path, is_header: IsHeader) -> Iterator[Record]:
    content = text.read()
    try:
        rows = parse_json(content)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON: {error}.") from None
    is_nested = isinstance(rows, dict) and rows and all(isinstance(r, dict) for r in rows.values())
    if is_nested and not is_header(list(rows)):
        return (as_record(f"{file}, key {key}", row, key) for key, row in rows.items())
    if is_nested:
        # pandas writes column by column unless it is told otherwise.
        keys = dict.fromkeys(key for column in rows.values() for key in column)
        rows = [{name: column.get(key) for name, column in rows.items()} for key in keys]
    elif isinstance(rows, dict):
        rows = rows["data"] if isinstance(rows.get("data"), list) else [rows]
    if not isinstance(rows, list):
        raise UserError(f"{file} must hold a list of objects, one for each question.")
    return (as_record(f"{file}, row {n}", row) for n, row in enumerate(rows, start=1))


def _read_parquet(file: Path) -> Iterator[Record]:
    import pyarrow.parquet

    try:
        # Without a buffer size, a row group's images are all read at once.
        with pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as table:
            batches = table.iter_batches(records.ARROW_BATCH, use_threads=False)
            yield from records.arrow_records(batches, file)
    except pyarrow.ArrowException as error:
        raise UserError(f"{file} is not a whole Parquet file: {error}") from error
