"""The memory of one GPU in each phase of a step, and the sizes that make it fit."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from common.config.keys import with_values
from common.config.schema import Config
from common.models.features import CACHE_BYTES
from common.planning.card import GB, Card, Memory
from common.planning.holdings import BYTES, FLOAT32, export_bytes, holdings
from common.planning.rehearsal import Rehearsal, Sampling, entropy_of
from common.planning.workload import (
    batch_shapes,
    fullest_batches,
    further_questions,
    sampled_tokens,
    samplings,
    update_examples,
)
from common.training.batching import count_tokens

# Beyond the first of each, larger kernels gain nothing. Each list is tried from its start.
MICRO_BATCH_TOKENS = (32768, 16384, 8192, 4096, 2048, 1024)
SAMPLER_TOKENS = tuple(2**power for power in range(20, 10, -1))
MOST_HEAD_TOKENS = 2048
# Not measured: vLLM's activations and CUDA graphs, which it takes out of its share.
VLLM_WORKING_BYTES = 3 * GB
VLLM_LEAST_SEQUENCES = 4


@dataclass(frozen=True)
class Phases:
    sampling: Memory
    update: Memory
    starves_vllm: bool
    """Its share leaves it no room for a cache."""

    def fit(self, card: Card) -> bool:
        return card.holds(self.sampling) and card.holds(self.update) and not self.starves_vllm


class Planner:
    """Keeps its counts, so that settings which share a model can be compared cheaply."""

    def __init__(self, architecture: Any, card: Card, images: int) -> None:
        self.card = card
        self._architecture = architecture
        self._images = images
        self._rehearsals: dict[object, Rehearsal] = {}

    def rehearsal(self, config: Config) -> Rehearsal:
        model = replace(config.model, head_chunk_tokens=None)
        key = model, config.rollout, config.parallel.name == "zero3", entropy_of(config)
        if key not in self._rehearsals:
            self._rehearsals[key] = Rehearsal(self._architecture, config, self._images)
        return self._rehearsals[key]

    def phases(self, config: Config, workers: int) -> Phases:
        share = config.engine.gpu_share * self.card.total_bytes
        starves = config.engine.name == "vllm" and share < self._vllm_bytes(config)
        return Phases(self._sampling(config, workers), self._update(config, workers), starves)

    def fitted(self, config: Config, workers: int) -> Config:
        """With the largest sizes that fit in place of those that nobody set, or the smallest."""
        shared = self.rehearsal(config).shared
        if config.task.trains:
            needed = count_tokens(update_examples(config, workers, shared), shared)
            choices = [
                {
                    "train.micro_batch_tokens": tokens,
                    "model.head_chunk_tokens": min(MOST_HEAD_TOKENS, tokens // 4),
                }
                for tokens in _up_to(needed, MICRO_BATCH_TOKENS)
            ]
            config = self._first_that_fits(config, choices, lambda c: self._update(c, workers))
        asked = samplings(config, workers)
        if config.engine.name == "vllm":
            alone = with_values(config, {"engine.gpu_share": 0})
            free = self.card.room(self._sampling(alone, workers))
            wanted = self._vllm_bytes(config, asked) / self.card.total_bytes
            share = min(max(config.engine.gpu_share, wanted), free / self.card.total_bytes)
            least = math.ceil(100 * self._vllm_bytes(config) / self.card.total_bytes)
            percent = min(100, max(least, math.floor(100 * share)))
            return _unless_set(config, {"engine.gpu_share": percent / 100})
        needed = max((sampled_tokens(config, one, shared) for one in asked), default=0)
        choices = [{"engine.batch_tokens": tokens} for tokens in _up_to(needed, SAMPLER_TOKENS)]
        return self._first_that_fits(config, choices, lambda c: self._sampling(c, workers))

    def _first_that_fits(
        self,
        config: Config,
        choices: Sequence[Mapping[str, object]],
        memory: Callable[[Config], Memory],
    ) -> Config:
        configs = [_unless_set(config, choice) for choice in choices]

        def fits(one: Config) -> bool:
            return self.card.holds(memory(one))

        # Each count takes seconds, and most often the largest sizes fit or none do.
        if len(configs) == 1 or fits(configs[0]):
            return configs[0]
        if not fits(configs[-1]):
            return configs[-1]
        return configs[bisect_left(configs[:-1], True, lo=1, key=fits)]

    def _held(self, config: Config, workers: int) -> float:
        rehearsal = self.rehearsal(config)
        features = 0.0
        if rehearsal.policy.frozen_features and rehearsal.prompt.images:
            features = min(CACHE_BYTES, rehearsal.feature_bytes * _questions_asked(config))
        return holdings(config, rehearsal.weights, workers).always + features

    def _update(self, config: Config, workers: int) -> Memory:
        held = self._held(config, workers)
        if not config.task.trains:
            return Memory(held, 0)
        rehearsal, budget = self.rehearsal(config), config.train.micro_batch_tokens
        extra = holdings(config, rehearsal.weights, workers)
        shared = rehearsal.shared
        is_only = len(batch_shapes(update_examples(config, workers, shared), budget, shared)) == 1
        # The gradients of a lone micro-batch grow only as its activations shrink.
        is_first = is_only and config.parallel.name == "single"
        chunk = config.model.head_chunk_tokens or MOST_HEAD_TOKENS
        passing = max(
            rehearsal.train(shape, chunk, is_first).peak_bytes
            for shape in fullest_batches(config, workers, shared)
        )
        passing -= is_first * FLOAT32 * rehearsal.weights.trained
        return Memory(held + extra.gradients, max(0, passing) + extra.exchange)

    def _sampling(self, config: Config, workers: int) -> Memory:
        rehearsal, held = self.rehearsal(config), self._held(config, workers)
        export = export_bytes(config, rehearsal.weights)
        if config.engine.name == "vllm":
            return Memory(held + config.engine.gpu_share * self.card.total_bytes, export)
        if config.task.trains and config.parallel.name == "zero3":
            held += BYTES[config.model.dtype] * rehearsal.weights.total
        tokens = config.engine.batch_tokens
        peaks = (rehearsal.sample(one, tokens).peak_bytes for one in samplings(config, workers))
        return Memory(held, max([export, *peaks]))

    def _vllm_bytes(self, config: Config, asked: Sequence[Sampling] = ()) -> float:
        """vLLM stores a prompt once on either path."""
        rehearsal = self.rehearsal(config)
        each = rehearsal.cache_bytes
        cache = max(
            each.token * sampled_tokens(config, one) + each.sequence * one.prompts * one.rows
            for one in (Sampling(VLLM_LEAST_SEQUENCES, 1), *asked)
        )
        return BYTES[config.model.dtype] * rehearsal.weights.total + cache + VLLM_WORKING_BYTES


def _unless_set(config: Config, sizes: Mapping[str, object]) -> Config:
    return with_values(config, {key: size for key, size in sizes.items() if key in config.fitted})


def _up_to(needed: int, sizes: Sequence[int]) -> Sequence[int]:
    """From the smallest that holds everything."""
    return sizes[max(0, sum(size >= needed for size in sizes) - 1) :]


def _questions_asked(config: Config) -> float:
    steps, validated = config.train.steps, config.train.validation_limit
    if steps is None or validated is None or not config.task.trains:
        return math.inf
    return steps * config.rollout.questions + validated + further_questions(config)
