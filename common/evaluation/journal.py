"""The records of a study so far, and the check that a later command may add to them."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile
from pathlib import Path

from common.data.question import Question, digest_questions
from common.errors import UserError
from common.evaluation.study import Record
from common.tracking.files import json_line
from common.tracking.formats import DamagedFile, read_versioned, write_versioned

INPUTS_FILE = "inputs.json"
SAMPLES_OF_A_FILE, SAMPLE_BYTES = 256, 4096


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


def hold_to_same_inputs(log: Path, model: str, questions: Sequence[Question]) -> None:
    """The same settings can come to name other things: a run's best/ changes while it trains."""
    note = log.with_name(INPUTS_FILE)
    digests = {
        "weights": _sample_weights(Path(model).expanduser()),
        "questions": digest_questions(questions),
    }
    if not (note.exists() and _whole_lines(log)):
        write_versioned(note, digests)
        return
    stored = read_versioned(note)
    if changed := [name for name, digest in digests.items() if stored.get(name) != digest]:
        raise UserError(
            f"The {' and the '.join(changed)} have changed since {log} was written. "
            "Choose another output_dir, or delete this one to start afresh."
        )


def _sample_weights(folder: Path) -> str:
    """Training changes nearly every weight, so a megabyte of each file tells two models apart."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        size = path.stat().st_size
        with path.open("rb") as file:
            for number in range(SAMPLES_OF_A_FILE):
                file.seek(size * number // SAMPLES_OF_A_FILE)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []
