"""Loads a dataset on several workers, of which one downloads it."""

from common.config.schema import Config
from common.config.sections.dataset import DatasetConfig, dataset_of_set
from common.data.datasets import Dataset, load_for_task
from common.data.splits import Part
from common.data.validation_sets import reading_set
from common.parallel.world import World


def load_on_workers(config: Config, world: World) -> Dataset:
    """The others find the download in the hub's cache, and then all read the rows at once."""
    if world.size > 1:
        world.on_main(lambda: _fetch_all(config))
    return load_for_task(config)


def _fetch_all(config: Config) -> None:
    _fetch(config.dataset)
    if config.task.name == "train" and config.train.eval_every:
        for name, chosen in config.dataset.validation_sets.items():
            with reading_set(name):
                _fetch(dataset_of_set(chosen, config.dataset))


def _fetch(config: DatasetConfig) -> None:
    for name, path in config.parts.items():
        if path is None:
            Part.open(name, path, config)
