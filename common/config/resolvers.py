"""The functions that conf/ calls as `${name:...}`."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from common.formats import MODEL_NOTE, read_versioned

MAX_SLUG_LENGTH = 120
_NOT_NAMING = re.compile(
    r"[+]*(logger|dataset\.leave_out|task\.judge"
    r"|task\.server\.(key_variable|concurrency|retries|timeout))[.=]"
)


def slug(overrides: Iterable[str], length: int = MAX_SLUG_LENGTH) -> str:
    """A folder name for these overrides, in whichever order they were typed."""
    last_of_each_key = {override.partition("=")[0].lstrip("+"): override for override in overrides}
    spelled = "_".join(
        last_of_each_key[key].lstrip("+").replace("=", "-", 1) for key in sorted(last_of_each_key)
    )
    safe = re.sub(r"[^A-Za-z0-9_.-]+|\.{2,}", "-", spelled)[:length]
    if safe == spelled:
        return safe or "default"
    # Two commands must not meet in one folder because their differences were cut or replaced.
    digest = hashlib.sha256(ascii(spelled).encode()).hexdigest()[:8]
    return f"{re.sub('-+', '-', safe).strip('-')}_{digest}"


def default_output_dir() -> str:
    """A run keeps its folder when it goes on with another logger or judge, without some
    questions, or with more patience for a server.
    """
    overrides = HydraConfig.get().overrides.task
    naming = (o for o in overrides if not _NOT_NAMING.match(o))
    return f"outputs/{slug(naming)}"


def multiply(factor: float, value: object) -> float:
    # A value that is no number is reported by the schema, under the key that the user typed.
    return round(factor * value, 12) if isinstance(value, int | float) else 0.0


def remainder(value: object, divisor: int) -> int:
    return value % divisor if isinstance(value, int) else 0


def if_equal(left: object, right: object, then: object, otherwise: object) -> object:
    return then if left == right else otherwise


def trained_max_pixels(model: object, otherwise: int) -> int:
    note = Path(str(model)).expanduser() / MODEL_NOTE
    return int(read_versioned(note)["max_pixels"]) if note.is_file() else otherwise


def unless_fitted(value: object) -> object:
    """Marks a default that a GPU's memory replaces. Whoever sets the key removes the mark."""
    return value


def register_resolvers() -> None:
    arithmetic = multiply, remainder, if_equal
    for resolver in (default_output_dir, *arithmetic, trained_max_pixels, unless_fitted):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
