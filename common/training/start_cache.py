"""Keeps `tiny`'s warm start for later runs, so that they begin RL at once."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from filelock import FileLock

from common.caches import cache_folder
from common.config.parts import WarmStartSettings
from common.console import say
from common.data.question import Question
from common.files import aside_of, digest_files, move_into_place
from common.formats import DamagedFile, read_versioned, write_versioned
from common.models.codec import Codec
from common.models.prompt import Prompt
from common.training.supervised import demonstration
from common.training.warm_start import lessons

LESSONS_IN_KEY = 200


def cached_start(
    target: Path, source: str, codec: Codec, config: WarmStartSettings, make: Callable[[], None]
) -> None:
    taught = ((one, codec.prompt(one)) for one in lessons(config, range(LESSONS_IN_KEY)))
    kept = cache_folder("warm-starts") / digest_lessons(source, taught, config)
    cached_model(target, kept, "The warm start", make)


def cached_model(target: Path, kept: Path, title: str, make: Callable[[], None]) -> None:
    """Fills `target` from the cache, or else by calling `make`. A damaged entry is made again."""
    listing = kept.with_suffix(".json")
    kept.parent.mkdir(parents=True, exist_ok=True)
    # Jobs that start together wait for the first, instead of each doing the same work.
    with FileLock(kept.with_suffix(".lock")):
        if _is_whole(kept, listing):
            say(f"{title} is taken from {kept}")
            _copy(kept, target)
            return
        # Rounding varies with the threads and grows in training, and one key must mean one model.
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            make()
        finally:
            torch.set_num_threads(threads)
        _copy(target, kept)
        write_versioned(listing, {"files": digest_files(kept)})


def digest_lessons(
    source: str, taught: Iterable[tuple[Question, Prompt]], config: WarmStartSettings
) -> str:
    """It covers the lessons themselves, since users of the lab edit the code that writes them."""
    settings = config.train.warm_start, config.train.max_grad_norm, config.model, config.start_seed
    digest = hashlib.sha256(repr([settings, digest_files(Path(source))]).encode())
    for question, prompt in taught:
        response = demonstration(question, prompt.form.boxed, prompt.opening)
        digest.update(repr([prompt.ids, response]).encode())
        for image in prompt.images:
            digest.update(image.tobytes())
    return digest.hexdigest()[:16]


def _is_whole(kept: Path, listing: Path) -> bool:
    try:
        return kept.is_dir() and read_versioned(listing).get("files") == digest_files(kept)
    except DamagedFile:
        return False


def _copy(source: Path, target: Path) -> None:
    shutil.rmtree(aside_of(target), ignore_errors=True)
    shutil.copytree(source, aside_of(target))
    move_into_place(target)
