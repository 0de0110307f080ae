"""Finds the function or class that `file.py:function` or `module:function` names."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from common.console import warn
from common.errors import UserError
from common.hiding import hidden_in_error, hidden_in_source

_OURS = f"{Path(__file__).parent}{os.sep}"
_REWARDS = f"{_OURS}rewards{os.sep}"


def import_function(key: str, target: str, kind: str = "function") -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise UserError(f"{key}={target} must be file.py:{kind} or module:{kind}.")
    path = Path(source).expanduser().resolve() if source.endswith(".py") else None
    if path is not None and not path.is_file():
        raise UserError(f"{key}={target} names the file {path}, which does not exist.")
    make_importable(path.parent if path else Path.cwd())
    try:
        module = _import_file(path, path.read_bytes()) if path else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UserError(f"{key}={target} cannot be imported: {describe_error(error)}") from error
    function: object = getattr(module, name, None)
    if not callable(function):
        hidden = "" if path else hidden_in_source(f"import {source}")
        raise UserError(f"{key}={target}: {source} has no {kind} {name}. {hidden}".strip())
    return function


def make_importable(folder: Path) -> None:
    """So a file finds its neighbours, and the installed command a module beside the user."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def describe_error(error: BaseException) -> str:
    """One line for an exception in a user's code, with the last of its own lines that ran."""
    place, hidden = _last_place(traceback.extract_tb(error.__traceback__)), hidden_in_error(error)
    return f"{type(error).__name__}: {error}{place}{'. ' * bool(hidden)}{hidden}"


def place_of(frame: FrameType) -> str:
    """The line of a user's reward that is running."""
    stack = traceback.extract_stack(frame)
    ours = [n for n, called in enumerate(stack) if called.filename.startswith(_REWARDS)]
    return _last_place(stack[max(ours, default=0) :])


def _last_place(frames: Sequence[traceback.FrameSummary]) -> str:
    elsewhere = "<", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), _OURS
    theirs = [frame for frame in frames if not frame.filename.startswith(elsewhere)]
    return f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""


@cache
def _import_file(path: Path, content: bytes) -> ModuleType:
    """Once until it is edited, since several terms may share a model that it loads."""
    # The prefix keeps a file named, say, math.py from taking the place of another module.
    spec = importlib.util.spec_from_file_location(f"custom_reward_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Python's cached bytecode can miss an edit that is made within a second.
    exec(compile(content, path, "exec"), vars(module))
    if hidden := hidden_in_source(importlib.util.decode_source(content)):
        warn(hidden)
    return module
