"""Sizes for the GPU that a job has found."""

from collections.abc import Iterable
from functools import reduce

from common.config.keys import with_values
from common.config.schema import Config, ModelPath
from common.console import say, warn
from common.data.question import Question
from common.models.stand_in import read_architecture
from common.parallel.world import World
from common.planning.card import Card, card_found
from common.planning.planner import Planner


def fit_to_gpu(
    config: Config,
    source: str,
    questions: Iterable[Question],
    world: World,
    path: ModelPath | None = None,
) -> Config:
    """On a CPU, the config as it is. `path` is the one that the probe has settled on."""
    card = card_found()
    if card is None:
        return config
    # Workers deal out an update alike only if they have the same sizes.
    smallest = Card(min(world.gather(card.gb)))
    images = max((len(question.images) for question in questions), default=0)
    counted = with_values(config, {"model.name": source, "model.path": path or config.model.path})
    fitted = world.on_main(lambda: _fit(counted, smallest, images, world.size))
    return with_values(fitted, {"model.name": config.model.name, "model.path": config.model.path})


def sizes_in_use(config: Config) -> dict[str, object]:
    sampler = "engine.gpu_share" if config.engine.name == "vllm" else "engine.batch_tokens"
    keys = *("train.micro_batch_tokens", "model.head_chunk_tokens") * config.task.trains, sampler
    return {key: reduce(getattr, key.split("."), config) for key in keys}


def _fit(config: Config, card: Card, images: int, workers: int) -> Config:
    architecture = read_architecture(config.model.name, config.model)
    try:
        planner = Planner(architecture, card, images)
        fitted = planner.fitted(config, workers)
        fits = planner.phases(fitted, workers).fit(card)
    except Exception as error:  # A count that fails is no reason to lose a place in the queue.
        warn(f"This model's memory cannot be counted, so the sizes are a CPU's: {error!r}")
        return config
    sizes = " ".join(f"{key}={value}" for key, value in sizes_in_use(fitted).items())
    say(f"Sizes for a GPU of {card.gb:.0f} GB: {sizes}")
    if not fits:
        command = "task=plan" + " model.path=general" * (config.model.path == "general")
        advice = f" The same command with {command} names settings that fit." * config.task.trains
        warn(f"The longest prompts and responses will not fit this GPU.{advice}")
    return fitted
