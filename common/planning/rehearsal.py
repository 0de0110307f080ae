"""Runs the trainer's and the sampler's own code on a model that has sizes and no weights."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch

from common.config.schema import Config
from common.models.general import GeneralPolicy
from common.models.general_decoder import GeneralDecoder, can_pick_rows
from common.models.loading import empty_policy
from common.models.lora import add_lora
from common.models.packing import Tree
from common.models.prompt import Decoding, Entropy
from common.models.stand_in import stand_in
from common.planning.caches import CacheBytes, cache_bytes
from common.planning.longest import lengthened, longest_prompt
from common.planning.meter import META, Reading, metered
from common.planning.weights import Weights as Weights
from common.planning.weights import count_weights
from common.sampling.draw import draw_tokens
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.backend import SingleBackend

BatchShape = tuple[tuple[int, ...], ...]
"""For each prompt of a micro-batch, the lengths of its responses."""


@dataclass(frozen=True)
class Sampling:
    """What a worker asks of its sampler at once."""

    prompts: int
    rows: int
    """For each prompt."""
    prefix_tokens: int = 0


def entropy_of(config: Config) -> Entropy:
    """At its most costly, since a plan does not import a user's loss."""
    algorithm = config.algorithm
    if algorithm.supervised:
        return "off"
    is_trained = algorithm.entropy_coef or "loss" in algorithm.users_functions
    return "trained" if is_trained else "measured"


class Rehearsal:
    """Every prompt is as long as `rollout.max_prompt_tokens`, and its images are the largest."""

    def __init__(self, architecture: Any, config: Config, images: int) -> None:
        architecture, codec = stand_in(architecture, config.model)
        self.policy = policy = empty_policy(architecture, codec, config.model, META)
        self.shared = policy.shares_prompts
        self._model_config = config.model
        self._metered = partial(metered, keeps_values=not self.shared)
        if config.model.lora.rank:
            with META:
                add_lora(policy, config.model.lora, config.seed)
        if config.parallel.name == "zero3" or not self.shared:
            policy.frozen_features = None
        self.weights = count_weights(policy)
        self.prompt = longest_prompt(codec, config.rollout.max_prompt_tokens, images)
        codec.prefetch([self.prompt])
        rollout = config.rollout
        self._decoding = Decoding(
            rollout.max_new_tokens,
            rollout.min_new_tokens,
            rollout.temperature,
            top_p=rollout.top_p,
            top_k=rollout.top_k,
            entropy=entropy_of(config),
        )
        self._masters = SingleBackend(policy, config.train.max_grad_norm).masters
        self.train = cache(self._train)
        self.sample = cache(self._sample)

    @cached_property
    def cache_bytes(self) -> CacheBytes:
        return cache_bytes(self.policy, self._model_config)

    @cached_property
    def feature_bytes(self) -> int:
        """Of one prompt's images, on the shared path."""
        with torch.no_grad(), metered():
            features = self.policy.codec.family.encode(self.policy.model, self.prompt.images)
        return sum(of_image.nbytes for of_image in features)

    @cached_property
    def pixel_bytes(self) -> int:
        """Of one prompt, on the host."""
        codec, images = self.policy.codec, self.prompt.images
        if self.shared or not images:
            return sum(codec.family.pixels(image)["pixel_values"].nbytes for image in images)
        return sum(4 * values.numel() for values in codec.model_inputs(self.prompt).values())

    def _train(self, shape: BatchShape, chunk_tokens: int, is_first: bool) -> Reading:
        """A forward and a backward pass. All but an update's first find gradients to add to."""
        self.policy.head.chunk_tokens = chunk_tokens
        for master in self._masters:
            master.grad = None if is_first else torch.empty_like(master)
        trees = [Tree(replace(self.prompt), [(0,) * n for n in lengths]) for lengths in shape]
        with self._metered() as reading:
            self.policy(trees, self._decoding).sum().backward()
        return reading

    def _sample(self, asked: Sampling, batch_tokens: int) -> Reading:
        """The fullest batch, for two tokens: its cache has all its room from the first."""
        if isinstance(self.policy, GeneralPolicy):
            return self._sample_rows(self.policy, asked, batch_tokens)
        cost = len(self.prompt.ids) + asked.rows * self._decoding.max_new_tokens
        starts = [Start(0, (0,) * asked.prefix_tokens)] * asked.rows
        prompts = min(asked.prompts, max(1, batch_tokens // cost))
        requests = [Request(replace(self.prompt), starts) for _ in range(prompts)]
        decoding = replace(self._decoding, min_new_tokens=asked.prefix_tokens + 1)
        with metered(reads_as=min(self.policy.codec.stop_ids)) as reading:
            TransformersSampler(self.policy, batch_tokens).sample(requests, decoding)
        return reading

    @torch.no_grad()
    def _sample_rows(self, policy: GeneralPolicy, asked: Sampling, batch_tokens: int) -> Reading:
        """transformers' cache grows, so the peak is in the prefill or at the last token."""
        longest = len(self.prompt.ids) + self._decoding.max_new_tokens
        room = max(1, batch_tokens // longest)
        rows = min(asked.rows, room)
        prompts = min(asked.prompts, room // rows)
        picks = can_pick_rows(policy)
        with self._metered() as prefill, policy.autocast(keep_casts=True):
            GeneralDecoder(policy, self._trees(len(self.prompt.ids), [rows] * prompts), picks)
        with self._metered() as last, policy.autocast(keep_casts=True):
            # Two prompts are enough for a mask, and the cache is the same as with many.
            parts = [part for part in (prompts * rows - 1, 1) if part]
            decoder = GeneralDecoder(policy, self._trees(longest - 1, parts), picks)
            # No run reads the responses as a part of the prompts.
            last.peak_bytes = 0
            logprobs_RV = policy.head.distribution(
                decoder.hidden_RW, decoder.offset_R, self._decoding
            )
            ids_R = draw_tokens(logprobs_RV, [np.random.default_rng(0)] * prompts * rows)
            del logprobs_RV
            decoder.feed(ids_R)
        return max(prefill, last, key=lambda reading: reading.peak_bytes)

    def _trees(self, tokens: int, rows: list[int]) -> list[Tree]:
        """The last prompt of several is a token shorter, so that it is padded."""
        full, short = (
            lengthened(self.policy.codec, self.prompt.images, n) for n in (tokens, tokens - 1)
        )
        prompts = [full] * max(1, len(rows) - 1) + [short]
        return [Tree(prompt, [()] * count) for prompt, count in zip(prompts, rows, strict=False)]
