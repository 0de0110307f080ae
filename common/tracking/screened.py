"""screened.json: what a start found out about the questions, so that a resume need not look again.

It also keeps what a question was before its picture was damaged, and so lets the run go on.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from common.data.question import Question, digest_image
from common.formats import DamagedFile, read_records, read_versioned, write_versioned
from common.tracking.run_folder import RunFolder

FILE_NAME = "screened.json"
LEFT_OUT = "dataset.leave_out names it"
# The reasons that trying a question gives. Any other came from reading its row.
_FROM_TRYING = re.compile(
    r"image .* cannot be read: |its prompt has \d+ tok|its text (holds|is not)"
)

Pictures = dict[str, list[tuple[str, str]]]
"""By question, each picture's stamp and digest. A file that is written to gets another stamp."""
Tried = dict[str, int | str]
"""By question, the tokens of its prompt, or why it has none."""


def read_pictures(folder: Path) -> Pictures:
    stored = _read(folder).get("pictures", {})
    return {key: [(stamp, digest) for stamp, digest in pairs] for key, pairs in stored.items()}


def write_pictures(folder: Path, pictures: Pictures) -> None:
    _update(folder, {"pictures": pictures})


def read_tried(folder: Path, key: str) -> Tried:
    """`key` covers all that a prompt depends on."""
    stored = _read(folder)
    return dict(stored["tried"]) if stored.get("tried_with") == key else {}


def write_tried(folder: Path, key: str, tried: Tried) -> None:
    _update(folder, {"tried_with": key, "tried": tried})


class SkippedBefore(NamedTuple):
    """By question, the reason in skipped.jsonl. A later release may be able to use these."""

    by_reading: dict[str, str]
    by_trying: dict[str, str]


def skipped_before(folder: RunFolder, questions: Sequence[Question]) -> SkippedBefore:
    """Nothing, unless the folder has results that were made without them."""
    reasons = _reasons(folder.path) if folder.has_results else {}
    skipped = SkippedBefore({}, {})
    for question in questions:
        if question.id in reasons and not reasons[question.id].endswith(LEFT_OUT):
            reason = reasons[question.id].removeprefix(f"{question.place}: ")
            kind = skipped.by_trying if _FROM_TRYING.search(reason) else skipped.by_reading
            kind[question.id] = reason
    return skipped


def left_out_before(folder: Path) -> list[str]:
    return [key for key, reason in _reasons(folder).items() if reason.endswith(LEFT_OUT)]


def survey_pictures(
    questions: Sequence[Question], known: Pictures, left_out: Collection[str] = ()
) -> Pictures:
    """Reads only the files that are not as they were. A question that is left out stays known."""

    def survey(question: Question) -> list[tuple[str, str]]:
        if question.id in left_out and question.id in known:
            return known[question.id]
        digests = {stamp: digest for stamp, digest in known.get(question.id, ()) if stamp}
        stamped = ((_stamp(image), image) for image in question.images)
        return [(stamp, digests.get(stamp) or digest_image(image)) for stamp, image in stamped]

    with_files = [q for q in questions if any(isinstance(image, Path) for image in q.images)]
    with ThreadPoolExecutor() as pool:
        return dict(zip((q.id for q in with_files), pool.map(survey, with_files), strict=True))


def digests_of(pictures: Pictures) -> dict[str, list[str]]:
    return {key: [digest for _, digest in pairs] for key, pairs in pictures.items()}


def _reasons(folder: Path) -> dict[str, str]:
    file = folder / "skipped.jsonl"
    try:
        return {line["id"]: line["reason"] for line in read_records(file)} if file.exists() else {}
    except (KeyError, TypeError) as error:
        raise DamagedFile(f"{file} is damaged or not ours: {error!r}. Move it away.") from None


def _stamp(image: object) -> str:
    if isinstance(image, Path):
        with suppress(OSError, ValueError):
            found: os.stat_result = image.stat()
            return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return ""


def _read(folder: Path) -> dict[str, Any]:
    path = folder / FILE_NAME
    try:
        return read_versioned(path) if path.exists() else {}
    except DamagedFile as damage:
        raise DamagedFile(f"{damage} Move it away, and it is made again.") from None


def _update(folder: Path, entries: Mapping[str, object]) -> None:
    write_versioned(folder / FILE_NAME, _read(folder) | dict(entries))
