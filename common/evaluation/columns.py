"""Groups questions by a column of their source, such as `level` or `extra_info.level`."""

import ast
import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from common.data.choices import parse_list
from common.data.question import Question
from common.data.records import parse_json
from common.data.rows import Row, is_blank, plain_name
from common.errors import UserError
from common.evaluation.study import Record

BLANK = "(blank)"
"""The value of a cell that is empty, and of a question that lacks the column."""
MOST_LISTED = 40
MOST_ROWS = 30
LONGEST_LABEL = 60

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_MIDNIGHT = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00:00(?:\.0+)?")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# Programs write the exponent's sign, and a code such as 2E4 has none.
_SCIENTIFIC = re.compile(r"-?\d(?:\.\d+)?[eE][+-]\d\d?")


def column_values(question: Question, names: Sequence[str]) -> dict[str, str]:
    """By each name as it was given. A value is the same text whichever format held it."""
    return {name: _text(_look_up(question.columns, name)[1]) or BLANK for name in names}


def check_columns(key: str, names: Sequence[str], questions: Sequence[Question]) -> None:
    """Refuses a column that no question has. `key` is the setting that lists the names."""
    for name in names:
        if questions and not any(_look_up(one.columns, name)[0] for one in questions):
            raise UserError(f"{key} has {name}, {_describe_unknown(name, questions)}")


def group_by_columns(
    records: Sequence[Record], questions: Sequence[Question], names: Sequence[str]
) -> dict[str, dict[str, list[Record]]]:
    """Any study's records, by column and then by value, with the values in a reader's order."""
    values = {question.id: column_values(question, names) for question in questions}
    grouped = {}
    for name in names:
        groups: dict[str, list[Record]] = {}
        for record in records:
            value = values.get(record["question_id"], {}).get(name, BLANK)
            groups.setdefault(value, []).append(record)
        grouped[name] = {value: groups[value] for value in sorted(groups, key=_reading_order)}
    return grouped


def most_asked(column: str, groups: Mapping[str, Record]) -> tuple[list[tuple[str, Record]], str]:
    """A table's labels and figures, which need `questions`, and a sentence on any left out."""
    largest = set(sorted(groups, key=lambda value: -groups[value]["questions"])[:MOST_ROWS])
    shown = [(_label(value), figures) for value, figures in groups.items() if value in largest]
    remark = (
        f"These are the {MOST_ROWS} values of `{column}` with the most questions. "
        f"summary.json has all {len(groups)}."
    )
    return shown, remark if len(groups) > MOST_ROWS else ""


def _label(value: str) -> str:
    """Long values often differ only at their ends, as paths do."""
    half = LONGEST_LABEL // 2
    return value if len(value) <= LONGEST_LABEL else f"{value[: half - 3]}...{value[-half:]}"


def _look_up(fields: Mapping[str, object], name: str) -> tuple[bool, object]:
    """As a row's, but also inside a cell that holds its fields as text, as in a CSV file."""
    if (row := Row(fields)).has(name):
        return True, row.get(name)
    for dot in re.finditer(r"\.", name):
        if isinstance(cell := _unpacked(row.get(name[: dot.start()])), dict):
            return _look_up(cell, name[dot.end() :])
    return False, None


def _unpacked(cell: object) -> object:
    """The list or the fields that were written into a cell as JSON or by Python's `repr`."""
    if isinstance(cell, str) and (text := cell.strip()).startswith("{"):
        errors = SyntaxError, ValueError, TypeError, RecursionError, MemoryError
        for parse in parse_json, ast.literal_eval:
            with suppress(*errors), warnings.catch_warnings(action="ignore"):
                if isinstance(fields := parse(text), dict):
                    return _unpacked(fields)
    if isinstance(cell, str) and (listed := parse_list(cell)) is not None:
        return listed
    return {str(name): inner for name, inner in cell.items()} if isinstance(cell, dict) else cell


def _text(cell: object) -> str:
    if is_blank(cell := _unpacked(cell)):
        return ""
    if isinstance(cell, dict):
        # Parquet gives every row all the fields that any row has.
        named = ((name, _text(cell[name])) for name in sorted(cell))
        return ", ".join(f"{name}: {text}" for name, text in named if text)
    if isinstance(cell, list | tuple):
        return ", ".join(sorted(filter(None, map(_text, cell)), key=_reading_order))
    text = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    if text in ("nan", "NaN"):
        return ""
    if _SCIENTIFIC.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    if text.lower() in ("true", "false"):
        return text.lower()
    # pandas turns whole numbers into floats where a cell is empty, and dates into times.
    if plain := _WHOLE_NUMBER.fullmatch(text) or _MIDNIGHT.fullmatch(text):
        return plain[1]
    return text.encode(errors="replace").decode()


def _reading_order(value: str) -> tuple[object, ...]:
    """Numbers by their size, also inside a text, so that grade2 comes before grade10."""
    if _NUMBER.fullmatch(value):
        return 0, float(value), value
    parts = re.split(r"(\d+)", value.casefold())
    return 1 + (value == BLANK), [float(p) if n % 2 else p for n, p in enumerate(parts)], value


def _describe_unknown(name: str, questions: Sequence[Question]) -> str:
    known = list(dict.fromkeys(found for one in questions for found in _names(one.columns)))
    if not known:
        return "but these questions have no columns. Leave it out."
    nested = [one for one in known if plain_name(one).endswith(f".{plain_name(name)}")]
    close = nested[:3] or difflib.get_close_matches(name, known, n=1)
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    more = f" and {len(known) - MOST_LISTED} more" * (len(known) > MOST_LISTED)
    listed = ", ".join(known[:MOST_LISTED])
    return f"which is no column of these questions.{guess} They have {listed}{more}."


def _names(fields: Mapping[str, object]) -> Iterator[str]:
    for name, cell in fields.items():
        if isinstance(inner := _unpacked(cell), dict) and inner:
            yield from (f"{name}.{deeper}" for deeper in _names(inner))
        else:
            yield name
