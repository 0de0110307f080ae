"""Sizes for the GPU that a job has found."""

from collections.abc import Iterable
from functools import reduce

from common.config.schema import Config
from common.console import say, warn
from common.data.question import Question
from common.models.stand_in import read_architecture
from common.parallel.world import World
from common.planning.card import Card, card_found
from common.planning.planner import Planner


def fit_to_gpu(config: Config, source: str, questions: Iterable[Question], world: World) -> Config:
    """On a CPU, the config as it is."""
    card = card_found()
    if card is None:
        return config
    # Workers deal out an update alike only if they have the same sizes.
    smallest = Card(min(world.gather(card.gb)))
    images = max((len(question.images) for question in questions), default=0)
    return world.on_main(lambda: _fit(config, source, smallest, images, world.size))


def sizes_in_use(config: Config) -> dict[str, object]:
    sampler = "engine.gpu_share" if config.engine.name == "vllm" else "engine.batch_tokens"
    keys = *("train.micro_batch_tokens", "model.head_chunk_tokens") * config.task.trains, sampler
    return {key: reduce(getattr, key.split("."), config) for key in keys}


def _fit(config: Config, source: str, card: Card, images: int, workers: int) -> Config:
    architecture = read_architecture(source)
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
        advice = " The same command with task=plan names settings that fit." * config.task.trains
        warn(f"The longest prompts and responses will not fit this GPU.{advice}")
    return fitted
