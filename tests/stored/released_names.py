"""Fails if a name of a release no longer imports or takes its arguments. `make lint` runs it."""

import io
import logging
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import griffe

from common.moved import MOVED

ROOT = Path(__file__).resolve().parents[2]
# Each release's commit, and the packages that it promised. Later ones promise `faithful_rl`.
RELEASES = {"2ff6b55": ("common", "hydra_plugins", "rlrr", "run", "scs")}


def load(folder, packages):
    loader = griffe.GriffeLoader(search_paths=[folder], allow_inspection=False)
    for package in packages:
        loader.load(package, try_relative_path=False)
    return loader.modules_collection


def find_breaks(released_folder, current_folder, packages, moved):
    released, current = load(released_folder, packages), load(current_folder, packages)
    for old, new in moved.items():
        package, _, name = old.rpartition(".")
        current[package].set_member(name, griffe.Alias(name, current[new]))
    return [
        f"{found.obj.path}: {found.kind.value}{parameter_of(found)}"
        for package in packages
        for found in griffe.find_breaking_changes(released[package], current[package])
        # Any edit to the right side of an assignment counts as that.
        if found.kind is not griffe.BreakageKind.ATTRIBUTE_CHANGED_VALUE
    ]


def parameter_of(breakage):
    values = breakage.old_value, breakage.new_value
    return next((f" ({one.name})" for one in values if isinstance(one, griffe.Parameter)), "")


def unpack(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"The release {commit} is not in this clone. Run `git fetch --unshallow`.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def main():
    logging.getLogger("griffe").setLevel(logging.ERROR)
    for commit, packages in RELEASES.items():
        with tempfile.TemporaryDirectory() as folder:
            unpack(commit, folder)
            breaks = find_breaks(Path(folder), ROOT, packages, MOVED)
        if breaks:
            way_out = "Restore them, or list a module that has moved in common/moved.py."
            sys.exit("\n".join([f"These names of {commit} are broken. {way_out}", *breaks]))
        print(f"Every public name of {commit} still imports and takes its arguments.")


if __name__ == "__main__":
    main()
