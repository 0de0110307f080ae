"""Saved responses, as `task=score` reads them: a JSON object on each line."""

import json
from pathlib import Path

from common.data.choices import letter_in, parse_gold, parse_options
from common.data.question import Question
from common.data.records import parse_json
from common.errors import UserError

FIELDS = ("response", "options", "gold", "question", "rationale")
ROLLOUTS = "rollouts"


def read_responses(path: Path) -> list[tuple[Question, str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    rows = []
    # splitlines() would also split at separators that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            rows.append(_parse(parse_json(line), f"{path.name}:{number}"))
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {number}, column {error.colno} is not JSON: {error.msg}. "
                "Each line must be one whole object."
            ) from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}, line {number}: {error}.") from None
    if not rows:
        raise UserError(f"{path} holds no responses.")
    return rows


def _parse(row: object, place: str) -> tuple[Question, str]:
    if not isinstance(row, dict) or not isinstance(row.get("response"), str):
        raise ValueError("each line must be an object whose `response` is text")
    for key in ("question", "rationale"):
        if not isinstance(row.get(key), str | None):
            raise ValueError(f"`{key}` must be text")
    options, gold = parse_options(row.get("options")), row.get("gold")
    if "options" not in row and (gold in (None, "") or letter_in(str(gold))):
        raise ValueError("`options` is missing. For an open question, give []")
    # Beside `gold`, as in a run's rollouts, `answer` is the response's and not the right one.
    reserved = {*FIELDS, "answer"} if "gold" in row else FIELDS
    columns = {key: value for key, value in row.items() if key not in reserved}
    # A run keeps the dataset's columns apart from its own.
    if is_rollout := "question_id" in row and isinstance(row.get("columns"), dict):
        columns |= row["columns"]
    question = Question(
        id=next(
            (str(row[key]) for key in ("id", "question_id") if row.get(key) is not None), place
        ),
        text=row.get("question") or "",
        options=options,
        gold=None if gold in (None, "") else parse_gold(gold, options),
        rationale=row.get("rationale"),
        columns=columns,
        source=ROLLOUTS if is_rollout else "",
    )
    return question, row["response"]
