"""Types for code that reads a few sections of the config, and may see no others.

New functions take the sections themselves. These serve the released ones that take a `config`.
"""

from typing import Protocol

from common.config.schema import (
    AlgorithmConfig,
    EngineConfig,
    ModelConfig,
    ParallelConfig,
    PromptConfig,
    RolloutConfig,
    TrainConfig,
)
from common.config.sections.dataset import DatasetConfig
from common.config.sections.reward import RewardConfig
from common.config.sections.task import TaskConfig


class _Model(Protocol):
    @property
    def model(self) -> ModelConfig: ...


class _Train(Protocol):
    @property
    def train(self) -> TrainConfig: ...


class _Dataset(Protocol):
    @property
    def dataset(self) -> DatasetConfig: ...


class _Rollout(Protocol):
    @property
    def rollout(self) -> RolloutConfig: ...


class _Parallel(Protocol):
    @property
    def parallel(self) -> ParallelConfig: ...


class DataSettings(_Dataset, _Train, Protocol):
    @property
    def task(self) -> TaskConfig: ...


class VllmSettings(_Model, _Rollout, _Parallel, Protocol):
    @property
    def engine(self) -> EngineConfig: ...


class ZeroSettings(_Model, _Train, _Parallel, Protocol):
    pass


class StepSettings(_Rollout, Protocol):
    @property
    def algorithm(self) -> AlgorithmConfig: ...

    @property
    def seed(self) -> int: ...


class TrainingSettings(StepSettings, Protocol):
    @property
    def prompt(self) -> PromptConfig: ...

    @property
    def reward(self) -> RewardConfig: ...


class WarmStartSettings(_Model, _Train, _Dataset, Protocol):
    @property
    def start_seed(self) -> int: ...
