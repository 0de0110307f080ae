"""A clone that was made without Git LFS has a short text in place of each large file."""

from pathlib import Path
from typing import IO

POINTER_START = b"version https://git-lfs."


class NotDownloaded(OSError):
    pass


def refuse_pointer(file: Path | IO[bytes]) -> None:
    if isinstance(file, Path):
        with file.open("rb") as opened:
            return refuse_pointer(opened)
    file.seek(0)
    if file.read(len(POINTER_START)) == POINTER_START:
        raise NotDownloaded(
            "it is a Git LFS pointer, and the file itself was never downloaded. "
            "Run `git lfs pull` in its repository"
        )
    return None
