"""Writes files and folders so that a reader finds the old one or the new one, never a part."""

import errno
import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from common.errors import UserError


def write_bytes(path: Path, content: bytes) -> None:
    aside = aside_of(path)
    aside.write_bytes(content)
    flush_file(aside)
    aside.replace(path)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, record: Mapping[str, object]) -> None:
    write_text(path, json.dumps(record, indent=2) + "\n")


def write_jsonl(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    write_text(path, "".join(map(json_line, records)))


def json_line(record: Mapping[str, object]) -> str:
    """JSON has no NaN or infinity, so these become null."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return json.dumps(finite) + "\n"


def aside_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def move_into_place(path: Path) -> None:
    """Replaces a folder by the one that was written aside, once that is on the disk."""
    aside, old = aside_of(path), path.with_name(f".{path.name}.old")
    for file in aside.rglob("*"):
        if file.is_file():
            flush_file(file)
    if path.exists():
        shutil.rmtree(old, ignore_errors=True)
        path.rename(old)
    aside.rename(path)
    shutil.rmtree(old, ignore_errors=True)


def recover_folder(path: Path) -> None:
    """Undo a replacement that was killed between its two renames."""
    old = path.with_name(f".{path.name}.old")
    if old.exists() and not path.exists():
        old.rename(path)


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_files(folder: Path, names: Iterable[str] | None = None) -> dict[str, str]:
    if names is None:
        names = (path.name for path in folder.iterdir() if path.is_file())
    files = sorted(folder / name for name in names)
    with ThreadPoolExecutor() as pool:
        return dict(zip((file.name for file in files), pool.map(digest_file, files), strict=True))


@contextmanager
def needing_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"The run cannot write its files: {error}. Make room, and the same command goes on "
            "from what was saved last."
        ) from error


def flush_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
