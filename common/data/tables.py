"""CSV and TSV as spreadsheets and people save them. Every cell stays text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO

from common.data.records import MAX_ROW_SIZE, Record
from common.data.rows import plain_name
from common.errors import UserError

DELIMITERS = ",\t;|"
HEADER_WITHIN_LINES = 50
MAX_HEADER_SIZE = 100_000


def read_table(
    text: IO[str], file: Path, is_header: Callable[[Sequence[str]], bool]
) -> Iterator[Record]:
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
                raise UserError(
                    f'{place}: {fault}. Close the quote, and write a " inside a cell as "".'
                ) from None
            yield Record(place, fault=fault)
            continue
        if any(cells[len(names) :]):
            fault = f"it has {len(cells)} cells under {len(names)} headers"
            yield Record(place, fault=f"{fault}. Quote each cell that holds a {delimiter!r}")
        elif any(cells) and cells != names:
            cells += [""] * (len(names) - len(cells))
            yield Record(place, {n: cell for n, cell in zip(names, cells, strict=False) if n})


def _find_header(
    text: IO[str], file: Path, is_header: Callable[[Sequence[str]], bool]
) -> tuple[int, str, list[str]]:
    """The header is known by its names, which also tells the delimiter and passes over titles."""
    first = ""
    for number in range(1, HEADER_WITHIN_LINES + 1):
        line = text.readline(MAX_HEADER_SIZE)
        first = first or line.strip()
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            if not is_header(names):
                continue
            counts = Counter(map(plain_name, names))
            if twice := [name for name in names if name and counts[plain_name(name)] > 1]:
                raise UserError(f"{file}, line {number} has two columns {twice[0]}. Rename one.")
            return number, delimiter, names
    raise UserError(
        f"{file} has no header with a question column and an answer column. It begins with "
        f"{first[:200]!r}. Name them with dataset.columns.question and dataset.columns.answer."
    )
