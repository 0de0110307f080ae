"""Hydra's, OmegaConf's and pydantic's errors, in words that name the key and the way out."""

import difflib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import env_override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from common.config.keys import schema_keys
from common.config.sections.base import describe_fault
from common.config.sections.dataset import ValidationSet
from common.config.sections.reward import METHOD_TERMS
from common.config.unread import TASK_KEYS
from common.errors import Stopped, UserError
from common.files import needing_room

WANTS_TRACEBACK = os.environ.get("HYDRA_FULL_ERROR") == "1"
_KEYS_OF_A_SET = tuple(schema_keys(ValidationSet))


@contextmanager
def clear_errors() -> Iterator[None]:
    """End with one message where the fault is the user's. Our own faults keep their traceback."""
    try:
        # Without this, Hydra prints the exception itself and exits.
        with env_override({"HYDRA_FULL_ERROR": "1"}), needing_room():
            yield
    except (UserError, HydraException, OmegaConfBaseException) as error:
        if WANTS_TRACEBACK:
            raise
        sys.exit(f"Error: {_describe(error)}")
    except Stopped as stopped:
        print(stopped.message, file=sys.stderr)
        sys.exit(128 + stopped.signal_number)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from the last checkpoint.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def as_user_errors() -> Iterator[None]:
    """For a program, which then has one exception to catch, with the command line's words."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_describe(error)) from error


def list_override(key: str, values: Sequence[str]) -> str:
    """As it must be typed into a shell, whatever characters the values hold."""
    items = (
        value
        if re.fullmatch(r"[1-9][0-9]*|[A-Za-z]\w*[/-][\w/.-]+", value, re.ASCII)
        else QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", value), Quote.double).with_quotes()
        for value in values
    )
    return shlex.quote(f"{key}=[{','.join(items)}]")


def list_problems(problems: Sequence[str]) -> str:
    if len(problems) == 1:
        return problems[0]
    return "\n  - ".join([f"{len(problems)} settings cannot work:", *problems])


def describe_invalid(error: ValidationError) -> str:
    problems: dict[str, str] = {}
    for fault in error.errors():
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        is_unknown = fault["type"] == "unexpected_keyword_argument"
        problem = _unknown_key(key) if is_unknown else describe_fault(key, fault)
        # A list with one bad item is also reported as too short.
        problems.setdefault(key, problem)
    return list_problems(list(problems.values()))


def _describe(error: Exception) -> str:
    text = str(error).strip()
    if isinstance(error, UserError):
        return text
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, choice = error.missing_cfg_file.partition("/")
        by_name = f" For a hub id or a folder, use model.name={choice}." * (group == "model")
        choices = f" Choose from {', '.join(error.options)}." if error.options else ""
        return f"{group}={choice} does not exist.{choices}{by_name}"
    if isinstance(error, OverrideParseException):
        return (
            f"{error.override} cannot be read as KEY=VALUE. Quote a value that holds "
            """special characters for Hydra too: "KEY='VALUE'"."""
        )
    if unknown := re.match(r"Could not override '([^']+)'", text):
        return _unknown_key(unknown[1])
    return text


def _unknown_key(key: str) -> str:
    if key.startswith("reward.custom."):
        return f"{key} adds a term, so it needs a plus: +{key}=file.py:function."
    if re.fullmatch(r"reward\.ramp\.\w+(\.(first|last|steps))?", key):
        return f"{key} adds a ramp, so it needs a plus: +{key}=VALUE."
    if key.startswith("reward.alpha."):
        return (
            f"{key} weights no built-in term. These are {', '.join(METHOD_TERMS)}; "
            f"for a term of your own, write +{key}=WEIGHT."
        )
    if key.startswith("dataset.validation_sets."):
        if key.count(".") > 2 and key.split(".", 3)[3] not in _KEYS_OF_A_SET:
            return f"{key} is not a setting. A set has {', '.join(_KEYS_OF_A_SET)}."
        return f"{key} adds to the validation sets, so it needs a plus: +{key}=VALUE."
    if key == "prompt.template_options" or key.startswith("prompt.template_options."):
        value = "{NAME:VALUE}" if key == "prompt.template_options" else "VALUE"
        return f"{key} adds an option for the chat template, so it needs a plus: +{key}={value}."
    keys = [*schema_keys(), "experiment", "sweep"]
    if key in keys:
        return _key_of_another_choice(key)
    same_ending = [known for known in keys if known.endswith(f".{key}")]
    close = same_ending or difflib.get_close_matches(key, keys, n=1, cutoff=0.8)
    way_out = f"Did you mean {' or '.join(close)}?" if close else "--help lists them."
    return f"{key} is not a setting. {way_out}"


def _key_of_another_choice(key: str) -> str:
    """The schema has every choice's keys, and a config only those of its own."""
    group, _, name = key.partition(".")
    readers = [f"task={task}" for task, keys in TASK_KEYS.items() if name in keys]
    if group == "task" and readers:
        return f"{key} is read only by {' and '.join(readers)}. Choose that, or leave it out."
    return f"{key} is no setting of the chosen {group}. Choose another {group}, or leave it out."
