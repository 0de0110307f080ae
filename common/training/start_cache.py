"""Keeps `tiny`'s warm start for later runs, so that they begin RL at once."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock

from common.caches import cache_folder
from common.config.parts import WarmStartSettings
from common.console import say
from common.files import aside_of, digest_files, move_into_place
from common.formats import DamagedFile, read_versioned, write_versioned
from common.models.codec import Codec
from common.training.supervised import demonstration
from common.training.warm_start import lessons

LESSONS_IN_KEY = 200


def cached_start(
    target: Path, source: str, codec: Codec, config: WarmStartSettings, make: Callable[[], None]
) -> None:
    """Fills `target` from the cache, or else by calling `make`. A damaged entry is made again."""
    kept = cache_folder("warm-starts") / _key(source, codec, config)
    listing = kept.with_suffix(".json")
    kept.parent.mkdir(parents=True, exist_ok=True)
    # Jobs that start together wait for the first, instead of each doing the same work.
    with FileLock(kept.with_suffix(".lock")):
        if _is_whole(kept, listing):
            say(f"The warm start is taken from {kept}")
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


def _key(source: str, codec: Codec, config: WarmStartSettings) -> str:
    """It covers the lessons themselves, since users of the lab edit the code that writes them."""
    settings = config.train.warm_start, config.train.max_grad_norm, config.model, config.start_seed
    digest = hashlib.sha256(repr([settings, digest_files(Path(source))]).encode())
    for question in lessons(config, range(LESSONS_IN_KEY)):
        prompt = codec.prompt(question)
        taught = demonstration(question, prompt.form.boxed, prompt.opening)
        digest.update(repr([prompt.ids, taught]).encode())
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
