"""Loads a dataset on several workers, of which one downloads it."""

from common.config.schema import Config
from common.config.sections.dataset import DatasetConfig
from common.data.datasets import Dataset, load_for_task
from common.data.splits import Part
from common.parallel.world import World


def load_on_workers(config: Config, world: World) -> Dataset:
    """The others find the download in the hub's cache, and then all read the rows at once."""
    if world.size > 1:
        world.on_main(lambda: _fetch(config.dataset))
    return load_for_task(config)


def _fetch(config: DatasetConfig) -> None:
    for name, path in config.parts.items():
        if path is None:
            Part.open(name, path, config)
