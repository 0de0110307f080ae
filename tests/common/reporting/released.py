"""Runs and a sweep as the first release left them, without their models."""

import tarfile
from functools import cache

from tests.helpers import ROOT

MODELS = {"checkpoints", "start", "best", "final"}


def released(name, parent):
    for path, content in _files().items():
        if path[0] == name:
            parent.joinpath(*path[:-1]).mkdir(parents=True, exist_ok=True)
            parent.joinpath(*path).write_bytes(content)
    return parent / name


@cache
def _files():
    with tarfile.open(ROOT / "tests/stored/format_1.tar.xz") as archive:
        members = ((tuple(one.name.split("/")[1:]), one) for one in archive if one.isfile())
        return {
            path: archive.extractfile(one).read() for path, one in members if not MODELS & {*path}
        }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
