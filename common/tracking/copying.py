"""Copies of a run's files that take little room."""

import os
import shutil
from contextlib import suppress
from pathlib import Path


def copy_files(source: Path, target: Path) -> None:
    for file in source.iterdir():
        if file.is_file():
            copy_file(file, target)


def copy_file(file: Path, folder: Path) -> None:
    """Weights are only ever replaced and never written into, so both folders can share them."""
    folder.mkdir(parents=True, exist_ok=True)
    (target := folder / file.name).unlink(missing_ok=True)
    if file.suffix == ".safetensors":
        with suppress(OSError):
            os.link(file.resolve(), target)
    if not target.exists():
        shutil.copyfile(file, target)
