"""What a worker holds between passes: weights, masters, gradients and Adam's moments.

DeepSpeed cannot start without values, so these follow from the numbers of weights. The tests hold
them to the tensors of real workers.
"""

from dataclasses import dataclass

from common.config.schema import Config
from common.planning.rehearsal import Weights
from common.training.zero import MAX_BUCKET_ELEMENTS, MAX_GATHERED_ELEMENTS

FLOAT32, BFLOAT16 = 4, 2
BYTES = {"float32": FLOAT32, "bfloat16": BFLOAT16}


@dataclass(frozen=True)
class Holdings:
    """In bytes, for one worker."""

    always: float
    gradients: float = 0.0
    """During an update, where they are not held always."""
    exchange: float = 0.0
    """During a pass: the weights that are gathered, and the gradients that are on their way."""
    on_host: float = 0.0


def export_bytes(config: Config, weights: Weights) -> float:
    """best/ is written while the sampler is awake, and one weight at a time is made whole."""
    if not config.task.trains:
        return 0
    if config.parallel.name != "single":
        return (BYTES[config.model.dtype] + FLOAT32) * weights.largest
    return 2 * FLOAT32 * weights.largest_in_layers * bool(config.model.lora.rank)


def holdings(config: Config, weights: Weights, workers: int) -> Holdings:
    size, stage = BYTES[config.model.dtype], config.parallel.name
    if not config.task.trains:
        return Holdings(size * weights.total)
    has_kl = config.algorithm.may_need_reference
    reference = size * weights.total / workers if has_kl and not config.model.lora.rank else 0
    held = reference + size * weights.total / (workers if stage == "zero3" else 1)
    shard = FLOAT32 * weights.trained / workers
    # A float32 weight is its own master, except under ZeRO-2.
    optimizer = (2 + (size != FLOAT32 or stage == "zero2")) * shard
    if stage == "single":
        return Holdings(held + optimizer, gradients=shard)

    bucket = min(weights.total, MAX_BUCKET_ELEMENTS)
    exchange = (size + FLOAT32) * max(bucket, min(weights.largest, weights.trained))
    offloads = config.parallel.offload_optimizer
    if stage == "zero2":
        if offloads:
            # The largest weight's gradient is summed on the GPU, and the rest waits on the host.
            largest = size * min(weights.largest, weights.trained)
            staged = 2 * size * weights.trained / workers
            return Holdings(held + largest, shard, exchange, optimizer + shard + staged)
        return Holdings(held + optimizer, shard, exchange)
    exchange += size * min(weights.total, MAX_GATHERED_ELEMENTS + weights.head)
    held += size * bucket
    if offloads:
        return Holdings(held, exchange=exchange, on_host=5 * shard)
    return Holdings(held + optimizer + shard, exchange=exchange)
