"""Users' modules that cannot be imported, because one of ours has the same name."""

import re
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

OUR_FOLDER = Path(__file__).resolve().parents[1]
OUR_NAMES = ("common", "conf", "rlrr", "run", "scs", "sweeps")


def hidden_in_error(error: BaseException) -> str:
    """A sentence for a failure that names a hidden module, or else nothing."""
    return _first_named(str(error), r"(from|module|named) '{}[.']")


def hidden_in_source(source: str) -> str:
    return _first_named(source, r"(?m)^\s*(import|from) {}\b")


def _first_named(text: str, pattern: str) -> str:
    for path in _hidden():
        if re.search(pattern.format(path.stem), text):
            return f"faithful-rl's own `{path.stem}` hides {path}, so rename that."
    return ""


def _hidden() -> Iterator[Path]:
    for folder in {Path(entry).resolve() for entry in sys.path} - {OUR_FOLDER}:
        for name in filter(_is_ours, OUR_NAMES):
            if (file := folder / f"{name}.py").is_file():
                yield file
            elif any((folder / name).glob("*.py")):
                yield folder / name


def _is_ours(name: str) -> bool:
    found = find_spec(name)
    origin = Path(found.origin).resolve() if found and found.origin else None
    return origin in (OUR_FOLDER / f"{name}.py", OUR_FOLDER / name / "__init__.py")
