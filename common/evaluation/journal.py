"""The records of a study so far, which a later command may add to."""

import json
import os
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile
from pathlib import Path

from common.data.question import Question
from common.evaluation.study import Record
from common.files import json_line
from common.formats import DamagedFile


def append_records(path: Path, records: Iterable[Record]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(map(json_line, records))
        file.flush()
        os.fsync(file.fileno())


def read_records(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(_whole_lines(path), start=1):
        try:
            records.append(json.loads(line))
        except ValueError as error:
            raise DamagedFile(
                f"{path}, line {number} is damaged: {error}. Delete it and the lines after it, "
                "and the same command asks those questions again."
            ) from None
    return records


def keep_whole_questions(path: Path, questions: Sequence[Question], counts: Iterable[int]) -> int:
    """Drops what a kill left of the last question, and returns how many questions are done."""
    records = read_records(path)
    starts = [0, *takewhile(lambda end: end <= len(records), accumulate(counts))]
    for question, start in zip(questions, starts[:-1], strict=False):
        if records[start].get("question_id") != question.id:
            raise DamagedFile(
                f"{path}, line {start + 1} should be about {question.id}. Delete it and the lines "
                "after it, and the same command asks those questions again."
            )
    if path.exists():
        os.truncate(path, sum(len(line) + 1 for line in _whole_lines(path)[: starts[-1]]))
    return len(starts) - 1


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []
