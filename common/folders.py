"""Tells what we wrote into a folder from what its user keeps there, and deletes only ours."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

# What transformers saves of a model and its processor, and what a checkpoint adds.
_SAVED = re.compile(
    r"(model(-\d+-of-\d+)?|adapter|optimizer_\d+)\.safetensors(\.index\.json)?"
    r"|((generation|tokenizer|processor|(video_)?preprocessor)_)?config\.json"
    r"|(tokenizer|vocab|added_tokens|special_tokens_map|faithful_rl|checkpoint)\.json"
    r"|tokenizer\.model|merges\.txt|chat_template\.(jinja|json)"
)


def step_name(step: int) -> str:
    return f"step_{step:06d}"


def by_step(folder: Path, suffix: str = "", prefix: str = "") -> dict[int, Path]:
    """The entries that are named exactly as we name them, and so no copy, from the first step."""
    numbers = (re.findall("[0-9]+", path.name)[:1] for path in folder.glob(f"{prefix}step_*"))
    steps = sorted({int(number) for found in numbers for number in found})
    paths = {step: folder / f"{prefix}{step_name(step)}{suffix}" for step in steps}
    return {step: path for step, path in paths.items() if os.path.lexists(path)}


def free_name(path: Path) -> Path:
    """This one, or else the first free one with a number."""
    numbered = (path.with_name(f"{path.name}_{number}") for number in count(2))
    return next(free for free in chain([path], numbered) if not os.path.lexists(free))


def is_saved_file(path: Path) -> bool:
    return bool(_SAVED.fullmatch(path.name))


def remove_saved(folder: Path, listed: Iterable[str] = ()) -> None:
    """Deletes a saved model. What else is in its folder stays, and so does a link's target."""
    if folder.is_symlink():
        folder.unlink()
    elif folder.is_dir():
        names = set(listed)
        for path in folder.iterdir():
            if (is_saved_file(path) or path.name in names) and not path.is_dir():
                path.unlink()
        with suppress(OSError):
            folder.rmdir()
