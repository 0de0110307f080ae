"""Excel workbooks. A cell becomes the text that it shows, or else its row says why not."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from common.data.records import Record
from common.data.tables import HEADER_WITHIN_LINES, IsHeader, checked_header, no_header, table_row
from common.errors import UserError

_PLAIN_STYLE = re.compile(r"(?i)General|@|(#,##)?(0+)(?:\.(0+))?(%?)")


def read_workbook(file: Path, is_header: IsHeader) -> Iterator[Record]:
    import openpyxl

    try:
        # It warns of styles and rules that would be lost if it saved the file.
        with ZipFile(file) as parts, warnings.catch_warnings(action="ignore"):
            saved = openpyxl.load_workbook(file, data_only=True, rich_text=True)
            typed = openpyxl.load_workbook(file)
    # The archive, its XML and the library each have errors of their own.
    except Exception as error:
        raise UserError(f"{file} is damaged, locked or not an .xlsx workbook: {error}") from error
    if any(re.match("xl/(media|charts)/.", name) for name in parts.namelist()):
        raise UserError(f"{file} has pictures in it. Give their files' paths in a column instead.")
    headers = {
        sheet: (top, names)
        for sheet in saved.worksheets
        for top in range(min(sheet.max_row, HEADER_WITHIN_LINES), 0, -1)
        if sheet.sheet_state == "visible" and is_header(names := list(map(_text, sheet[top])))
    }
    if not headers:
        raise no_header(file, ",".join(map(_text, saved.worksheets[0][1])))
    others = [s.title for s in saved.worksheets if s not in headers and s.max_row > 1]
    unread = tuple(f"Sheet {s} is left unread, being hidden or without a header" for s in others)
    for sheet, (top, names) in headers.items():
        checked_header(where := f"{file}, sheet {sheet.title}", names)
        column = next((name for name in names if name.lower() == "split"), "split")
        split = {column: sheet.title} if len(headers) > 1 else {}
        merged = {at: sheet.cell(*m.left[0]) for m in sheet.merged_cells.ranges for at in m.left}
        for number, row in enumerate(sheet.iter_rows(min_row=top + 1), start=top + 1):
            is_empty = all(cell.value is None for cell in row)
            cells = row if is_empty else [merged.get((number, cell.column), cell) for cell in row]
            for record in table_row(f"{where}, row {number}", names, list(map(_text, cells))):
                record = replace(record, fields=split | record.fields, remarks=unread)
                for name, cell in zip(names, cells, strict=True):
                    formula = typed[sheet.title][cell.coordinate].data_type == "f"
                    record = _judged(record, name, cell, formula)
                yield record


def _judged(record: Record, name: str, cell: Any, is_formula: bool) -> Record:
    if cell.data_type == "e" or (is_formula and (cell.value, cell.data_type) == (None, "n")):
        held = cell.value or "a formula that was never calculated"
        return replace(record, fault=f"cell {cell.coordinate} holds {held}. Type its value")
    remarks = [f"A formula in `{name}` is read as the value that was last saved"] * is_formula
    if cell.value and cell.data_type in "dn" and not _PLAIN_STYLE.fullmatch(cell.number_format):
        remarks.append(f"A date or a number in `{name}` is not read in the style of its cell")
    return replace(record, remarks=(*record.remarks, *remarks)) if remarks else record


def _text(cell: Any) -> str:
    if cell.value is None or cell.data_type != "n":
        runs = cell.value if isinstance(cell.value, list) else [cell.value]
        text = "".join(_with_script(run) for run in runs if run is not None).replace("_x000D_", "")
        return text.removesuffix(" 00:00:00") if cell.data_type == "d" else text.strip()
    number = Decimal(cell.value if isinstance(cell.value, int) else f"{cell.value:.15g}")
    if not ((style := _PLAIN_STYLE.fullmatch(cell.number_format)) and style[2]):
        return f"{number:f}"
    commas, whole, places, percent = style.groups("")
    with localcontext(rounding=ROUND_HALF_UP):
        return format(number, f"0{len(whole)}{commas[1:2]}.{len(places)}{percent or 'f'}")


def _with_script(run: Any) -> str:
    """Otherwise 10 with a raised 2 would be 102."""
    raised = getattr(getattr(run, "font", None), "vertAlign", None)
    sign = {"superscript": "^", "subscript": "_"}.get(str(raised))
    return f"{sign}{{{run}}}" if sign else str(run)
