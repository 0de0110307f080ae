"""What a training run needs besides the GPUs' memory: work, host memory and disk."""

import math
from dataclasses import dataclass

from common.config.schema import Config
from common.planning.card import GB
from common.planning.costs import PEAK_FLOPS
from common.planning.holdings import BYTES, FLOAT32, holdings
from common.planning.planner import MOST_HEAD_TOKENS
from common.planning.rehearsal import Rehearsal, Weights
from common.planning.workload import batch_shapes, fullest_batches, update_examples
from common.training.batching import count_tokens

# Not measured with CUDA. Python and the libraries take 0.8 GB on a CPU.
WORKER_BYTES = 4 * GB
PILLOW_BYTES_A_PIXEL = 4


@dataclass(frozen=True)
class Work:
    """One worker's forward and backward passes in an update."""

    tokens: int
    """With each prompt counted once."""
    micro_batches: int
    operations: int
    floor_seconds: float
    share_of_peak: float
    """The most of an H100's peak that can go to the language model's own products."""


def count_work(config: Config, rehearsal: Rehearsal, workers: int) -> Work:
    examples, weights = update_examples(config, workers, rehearsal.shared), rehearsal.weights
    shapes = batch_shapes(examples, config.train.micro_batch_tokens, rehearsal.shared)
    chunk = config.model.head_chunk_tokens or MOST_HEAD_TOKENS
    readings = [rehearsal.train(shape, chunk, len(shapes) == 1) for shape in shapes]
    tokens, answered = count_tokens(examples), sum(len(example.ids) for example in examples)
    # A frozen weight needs no gradient of its own.
    passes = 2 if config.model.lora.rank else 3
    flops = 2 * passes * (weights.language * tokens + weights.head * answered)
    seconds = sum(reading.floor_seconds for reading in readings)
    operations = sum(reading.operations for reading in readings)
    return Work(tokens, len(shapes), operations, seconds, flops / seconds / PEAK_FLOPS)


def host_bytes(config: Config, rehearsal: Rehearsal, workers: int) -> float:
    """Of the first machine, while it saves. The dataset's rows come on top."""
    weights, images = rehearsal.weights, rehearsal.prompt.images
    decoded = PILLOW_BYTES_A_PIXEL * sum(math.prod(image.size) for image in images)
    # Every worker has this step's images and the next one's, and processes its own share.
    processed = config.rollout.questions * min(1, 2 / workers)
    if not rehearsal.shared:
        # Each row of a micro-batch has its own, and they are copied once more to be pinned.
        processed = 2 * max(sum(map(len, one)) for one in fullest_batches(config, workers, False))
    of_images = 2 * decoded * config.rollout.questions + rehearsal.pixel_bytes * processed
    offloaded = holdings(config, weights, workers).on_host
    # An optimizer that is on the GPU passes through the host as it is saved.
    optimizer = offloaded or 2 * FLOAT32 * weights.trained / workers
    here = workers // config.task.nodes
    saves_whole = config.train.save_every and not config.model.lora.rank
    gathered = (FLOAT32 if saves_whole else BYTES[config.train.export_dtype]) * weights.total
    return here * (WORKER_BYTES + of_images + optimizer) + gathered


def checkpoint_bytes(config: Config, weights: Weights) -> float:
    saved = weights.trained if config.model.lora.rank else weights.total
    return FLOAT32 * (saved + 2 * weights.trained)


def disk_bytes(config: Config, weights: Weights) -> float:
    """At its most: a new checkpoint or best/ is written before the old one is deleted."""
    train, model = config.train, weights.frozen if config.model.lora.rank else weights.total
    export, checkpoint = BYTES[train.export_dtype] * model, checkpoint_bytes(config, weights)
    checkpoints = train.keep_checkpoints + 1 if train.save_every else 0
    start = FLOAT32 * model * bool(train.warm_start.steps or config.model.name == "tiny")
    return start + checkpoints * checkpoint + (1 + bool(train.eval_every)) * export
