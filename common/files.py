"""Writes files and folders so that a reader finds the old one or the new one, never a part."""

import errno
import hashlib
import json
import math
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from common.errors import CannotWrite, UserError
from common.folders import is_saved_file

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def write_bytes(path: Path, content: bytes) -> None:
    aside = aside_of(path)
    try:
        aside.write_bytes(content)
        flush_file(aside)
    except OSError:
        with suppress(OSError):
            aside.unlink()
        raise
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


def as_json(value: object) -> object:
    """A user's value in JSON's types. What has none, such as a date, becomes its text."""
    text = json.dumps(value, skipkeys=True, default=lambda v: getattr(v, "tolist", v.__str__)())
    return json.loads(text, parse_constant=lambda _: None)


def aside_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def move_into_place(path: Path) -> None:
    """Replaces a folder by the one that was written aside, once that is on the disk."""
    aside, old = aside_of(path), _old_of(path)
    for file in aside.rglob("*"):
        if file.is_file():
            # safetensors writes for the owner alone, whatever the umask.
            with suppress(PermissionError):
                file.chmod(aside.stat().st_mode & 0o666)
            flush_file(file)
    recover_folder(path)
    if os.path.lexists(path):
        path.rename(old)
    aside.rename(path)
    recover_folder(path)


def recover_folder(path: Path) -> None:
    """Finishes a replacement, or undoes one that was killed between its two renames.

    What a user has put into the old folder, such as a model card, moves into the new one.
    """
    old = _old_of(path)
    if old.exists() and not path.exists():
        old.rename(path)
    elif old.is_symlink():
        old.unlink()
    elif old.exists():
        for entry in old.iterdir():
            if not (is_saved_file(entry) or (path / entry.name).exists()):
                entry.rename(path / entry.name)
        shutil.rmtree(old, ignore_errors=True)


def _old_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.old")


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
    except UserError:
        raise
    except Exception as error:
        # Libraries in Rust, such as safetensors and tokenizers, give the number only as text.
        numbers = getattr(error, "errno", None), *re.findall(r"\(os error (\d+)\)", str(error))
        if not any(str(number) in map(str, _NO_ROOM) for number in numbers):
            raise
        raise CannotWrite(
            f"The run cannot write its files: {error}. Make room, and the same command goes on "
            "from what was saved last. It writes to output_dir, TMPDIR and HF_HOME."
        ) from error


def flush_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
