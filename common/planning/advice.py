"""Settings with which a run that does not fit its card would."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from common.config.keys import SIZES, differences, with_values
from common.config.schema import Config
from common.planning.card import GB
from common.planning.needs import host_bytes
from common.planning.planner import Planner

Changes = Mapping[str, object]

# They leave what is learned as it is, or nearly so, and each way out includes them.
THRIFT: tuple[Changes, ...] = ({"model.gradient_checkpointing": True}, {"model.dtype": "bfloat16"})
OFFLOAD: Changes = {"parallel.name": "zero3", "parallel.offload_optimizer": True}
FROZEN_TOWER: Changes = {"model.freeze_vision": True}
NO_VLLM: Changes = {"engine.name": "transformers"}
LORA_RANK = 32
GPUS_A_NODE = (2, 4, 8)


@dataclass(frozen=True)
class Way:
    overrides: list[str]
    host_gb: float


def ways_to_fit(planner: Planner, config: Config) -> list[Way]:
    """Each has been counted to fit. `parallel.workers` must be set."""
    free = replace(config, fitted=SIZES)
    if found := _first_that_fits(planner, config, _one_by_one(free, ({}, *THRIFT))):
        return [found]
    *_, thrifty = _one_by_one(free, THRIFT)
    sharded = with_values(thrifty, {"parallel.name": "zero3"})
    own = config.parallel.workers or 1
    counts = [*[own] * (own > 1), *(count for count in GPUS_A_NODE if count > own)]
    more_gpus = [with_values(sharded, {"parallel.workers": count}) for count in counts]
    rank = min(config.model.lora.rank or LORA_RANK, LORA_RANK)
    ways = (
        iter(more_gpus),
        _one_by_one(thrifty, (OFFLOAD, NO_VLLM)),
        _one_by_one(thrifty, ({"model.lora.rank": rank}, FROZEN_TOWER, NO_VLLM)),
    )
    return [found for way in ways if (found := _first_that_fits(planner, config, way))]


def _one_by_one(config: Config, changes: tuple[Changes, ...]) -> Iterator[Config]:
    for change in changes:
        yield (config := with_values(config, change))


def _first_that_fits(planner: Planner, given: Config, tried: Iterator[Config]) -> Way | None:
    for config in tried:
        workers = (config.parallel.workers or 1) * config.task.nodes
        fitted = planner.fitted(config, workers)
        if planner.phases(fitted, workers).fit(planner.card):
            changed = differences(given, replace(fitted, fitted=given.fitted))
            values = {key: now for key, (_, now) in changed.items() if key not in given.fitted}
            if "parallel.name" in values:
                # ZeRO would otherwise take every GPU that it finds.
                values["parallel.workers"] = fitted.parallel.workers
            host_gb = host_bytes(fitted, planner.rehearsal(fitted), workers) / GB
            return Way([_typed(key, value) for key, value in values.items()], host_gb)
    return None


def _typed(key: str, value: object) -> str:
    return f"{key.removesuffix('.name')}={str(value).lower()}"
