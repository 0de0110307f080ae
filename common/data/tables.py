"""CSV and TSV as spreadsheets and people save them. Every cell stays text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import IO

from common.data.records import MAX_ROW_SIZE, Record
from common.data.rows import plain_name
from common.errors import UserError

DELIMITERS = ",\t;|"
HEADER_WITHIN_LINES = 50
MAX_HEADER_SIZE = 100_000
IsHeader = Callable[[Sequence[str]], bool]


def read_table(text: IO[str], file: Path, is_header: IsHeader) -> Iterator[Record]:
    header_line, delimiter, names = _find_header(text, file, is_header)
    csv.field_size_limit(MAX_ROW_SIZE)
    # Unless it is strict, a quote that is never closed swallows the rows below it.
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = header_line + reader.line_num + 1
        place = f"{file}, line {line}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            fault = f"it cannot be split into cells: {error}"
            if header_line + reader.line_num > line:
                way_out = 'Close the quote, and write a " inside a cell as "".'
                raise UserError(f"{place}: {fault}. {way_out}") from None
            yield Record(place, fault=fault)
            continue
        if any(cells[len(names) :]):
            fault = f"it has {len(cells)} cells under {len(names)} headers"
            yield Record(place, fault=f"{fault}. Quote each cell that holds a {delimiter!r}")
        else:
            yield from table_row(place, names, cells)


def table_row(place: str, names: list[str], cells: list[str]) -> Iterator[Record]:
    """Nothing for an empty row, or for a header that is repeated."""
    if any(cells) and cells != names:
        yield Record(place, {n: cell for n, cell in zip_longest(names, cells, fillvalue="") if n})


def _find_header(text: IO[str], file: Path, is_header: IsHeader) -> tuple[int, str, list[str]]:
    """The header is known by its names, which also tells the delimiter and passes over titles."""
    first = ""
    for number in range(1, HEADER_WITHIN_LINES + 1):
        line = text.readline(MAX_HEADER_SIZE)
        first = first or line.strip()
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names := [cell.strip() for cell in cells]):
                return number, delimiter, checked_header(f"{file}, line {number}", names)
    raise no_header(file, first)


def checked_header(place: str, names: list[str]) -> list[str]:
    counts = Counter(map(plain_name, names))
    if twice := [name for name in names if name and counts[plain_name(name)] > 1]:
        raise UserError(f"{place} has two columns {twice[0]}. Rename one.")
    return names


def no_header(file: Path, first: str) -> UserError:
    return UserError(
        f"{file} has no header with a question column and an answer column. It begins with "
        f"{first[:200]!r}. Name them with dataset.columns.question and dataset.columns.answer."
    )
