"""Makes the models of `task=check_measures`: the lab's start, and four with a known fault."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from common.assembly.preparation import make_start
from common.caches import cache_folder
from common.config.schema import Config, LoraConfig
from common.models.codec import Codec
from common.models.loading import load_codec, load_policy, model_source, quieten_libraries
from common.parallel.world import ALONE
from common.tracking.run_folder import RunFolder
from common.training.saving import export_model
from common.training.start_cache import LESSONS_IN_KEY, cached_model, digest_lessons
from common.training.teaching import lessons_of, teach


def starting_model(config: Config, folder: RunFolder) -> str:
    """The one that a training run with these settings would start RL from."""
    quieten_libraries()
    if not (config.train.warm_start.steps or config.model.name == "tiny"):
        return config.model.name
    if not folder.start.exists():
        with model_source(config.model.name, config.start_seed) as source:
            make_start(source, load_codec(source, config.model, config.prompt), config, folder)
    return str(folder.start)


def make_suspect(suspect: str, start: str, target: Path, config: Config) -> None:
    if target.exists():
        return
    with model_source(start, config.start_seed) as source:
        codec = load_codec(source, config.model, config.prompt)
        make = partial(_teach, suspect, source, codec, target, config)
        if not (config.train.warm_start.cache and config.model.name == "tiny"):
            make()
            return
        lessons = zip(*lessons_of(suspect, range(LESSONS_IN_KEY), codec, config), strict=True)
        key = f"{suspect}-{config.task.steps}-{digest_lessons(source, lessons, config)}"
        cached_model(target, cache_folder("suspects") / key, f"The model {suspect}", make)


def _teach(suspect: str, source: str, codec: Codec, target: Path, config: Config) -> None:
    policy = load_policy(source, codec, replace(config.model, lora=LoraConfig(0, None)))
    teach(policy, suspect, config.task.steps, config)
    export_model(target, policy, ALONE, {"step": 0})
