"""What comes before RL: trying every question, and making the model that RL starts from."""

from dataclasses import replace

import torch

from common.assembly.rewards import warn_of_obstacles
from common.assembly.screening import screen
from common.config.schema import Config, LoraConfig
from common.console import say, warn
from common.data.datasets import Dataset
from common.models.codec import Codec
from common.models.loading import load_codec, load_policy, model_source, settle_path
from common.parallel.world import ALONE, World
from common.rewards.total import Reward
from common.tracking.run_folder import RunFolder
from common.training.saving import export_model
from common.training.start_cache import cached_start
from common.training.warm_start import warm_start


def prepare(
    config: Config, dataset: Dataset, folder: RunFolder, world: World, reward: Reward | None = None
) -> tuple[Dataset, Codec, str]:
    """Also returns where the starting model is. It is the KL's reference and LoRA's base too."""
    has_start = world.on_main(folder.start.exists)
    name = str(folder.start) if has_start else config.model.name
    with model_source(name, config.start_seed) as source:
        codec = load_codec(source, config.model, config.prompt)
        world.on_main(lambda: folder.write_setup(config))
        dataset = screen(dataset, codec, config, folder.path, world)
        _announce(config, dataset, codec, world)
        if reward and not config.algorithm.supervised:
            sees = codec.family.sees_images
            warn_of_obstacles(reward, [q if sees else replace(q, images=()) for q in dataset.train])
        say(settle_path(source, codec, config.model, world))
        if has_start or not (config.train.warm_start.steps or config.model.name == "tiny"):
            return dataset, codec, source
        world.on_main(lambda: make_start(source, codec, config, folder))
    return dataset, codec, str(folder.start)


def make_start(source: str, codec: Codec, config: Config, folder: RunFolder) -> None:
    """On one worker, so that every backend starts RL from the same weights."""

    def make() -> None:
        # The warm start trains the model itself, also where RL will train an adapter.
        policy = load_policy(source, codec, replace(config.model, lora=LoraConfig(0, None)))
        if config.train.warm_start.steps:
            warm_start(policy, config)
        export_model(folder.start, policy, ALONE, {"step": 0})

    if config.train.warm_start.cache:
        cached_start(folder.start, source, codec, config, make)
    else:
        make()


def _announce(config: Config, dataset: Dataset, codec: Codec, world: World) -> None:
    gpus = torch.cuda.device_count()
    workers = f" with {world.size} {config.parallel.name} workers" * (world.size > 1)
    say(
        f"Training {config.model.name} with {config.algorithm.name} on {'GPU' if gpus else 'CPU'}"
        f"{workers}: {len(dataset.train)} questions of {config.dataset.name}, "
        f"and {len(dataset.validation)} for validation."
    )
    if sets := [f"{name} ({len(questions)})" for name, questions in dataset.sets.items()]:
        say(f"Further validation sets, which have no say in best/: {', '.join(sets)}.")
    if gpus > 1 and world.size == 1:
        warn(
            f"This run uses one of {gpus} GPUs. To use all: parallel=zero3 parallel.workers={gpus}"
        )
    if config.train.eval_every and not dataset.validation:
        warn("No question is left for validation, so there will be no accuracy and no best/.")
    if config.algorithm.supervised and (bare := sum(not q.rationale for q in dataset.train)):
        warn(f"Questions with no rationale: {bare}. For these, SFT teaches the answer alone.")
    if not codec.family.sees_images and any(question.images for question in dataset.train):
        warn(f"{config.model.name} reads text only, so it is asked without the images.")
