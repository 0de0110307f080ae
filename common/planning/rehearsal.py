"""Runs the trainer's and the sampler's own code on a model that has sizes and no weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from PIL import Image

from common.config.schema import Config
from common.models.family import Family
from common.models.loading import empty_policy
from common.models.lora import add_lora
from common.models.packing import Tree
from common.models.precision import trained_weights
from common.models.prompt import Decoding, Prompt
from common.models.stand_in import stand_in_codec
from common.planning.meter import META, Reading, metered
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.backend import SingleBackend

# The least that a chat template and a question add to a prompt's images.
LEAST_TEXT_TOKENS = 8

BatchShape = tuple[tuple[int, ...], ...]
"""For each prompt of a micro-batch, the lengths of its responses."""


@dataclass(frozen=True)
class Weights:
    """Numbers of elements."""

    trained: int
    frozen: int
    largest: int
    language: int
    """Of the language model's layers, without any adapter."""
    largest_in_layers: int
    head: int

    @property
    def total(self) -> int:
        return self.trained + self.frozen


@dataclass(frozen=True)
class Sampling:
    """What a worker asks of its sampler at once."""

    prompts: int
    rows: int
    """For each prompt."""
    prefix_tokens: int = 0


class Rehearsal:
    """Every prompt is as long as `rollout.max_prompt_tokens`, and its images are the largest."""

    def __init__(self, architecture: Any, config: Config, images: int) -> None:
        codec = stand_in_codec(architecture, config.model)
        self.policy = policy = empty_policy(architecture, codec, config.model, META)
        layers = policy.model.get_decoder().layers
        in_layers = [weight.numel() for weight in layers.parameters()]
        if config.model.lora.rank:
            with META:
                add_lora(policy, config.model.lora, config.seed)
        if config.parallel.name == "zero3":
            policy.frozen_features = None
        sizes = [weight.numel() for weight in policy.parameters()]
        trained = sum(weight.numel() for weight in trained_weights(policy))
        head = policy.head.weight.numel()
        self.weights = Weights(
            trained, sum(sizes) - trained, max(sizes), sum(in_layers), max(in_layers), head
        )
        self.prompt = _longest_prompt(codec.family, config.rollout.max_prompt_tokens, images)
        codec.family.pixels.prefetch(self.prompt.images)
        rollout = config.rollout
        self._decoding = Decoding(
            rollout.max_new_tokens, rollout.min_new_tokens, rollout.temperature
        )
        self._masters = SingleBackend(policy, config.train.max_grad_norm).masters
        self.train = cache(self._train)
        self.sample = cache(self._sample)

    def _train(self, shape: BatchShape, chunk_tokens: int, is_first: bool) -> Reading:
        """A forward and a backward pass. All but an update's first find gradients to add to."""
        self.policy.head.chunk_tokens = chunk_tokens
        for master in self._masters:
            master.grad = None if is_first else torch.empty_like(master)
        trees = [Tree(replace(self.prompt), [(0,) * n for n in lengths]) for lengths in shape]
        with metered() as reading:
            self.policy(trees, self._decoding).sum().backward()
        return reading

    def _sample(self, asked: Sampling, batch_tokens: int) -> Reading:
        """The fullest batch, for two tokens: its cache has all its room from the first."""
        cost = len(self.prompt.ids) + asked.rows * self._decoding.max_new_tokens
        starts = [Start(0, (0,) * asked.prefix_tokens)] * asked.rows
        prompts = min(asked.prompts, max(1, batch_tokens // cost))
        requests = [Request(replace(self.prompt), starts) for _ in range(prompts)]
        decoding = replace(self._decoding, min_new_tokens=asked.prefix_tokens + 1)
        with metered(reads_as=min(self.policy.codec.stop_ids)) as reading:
            TransformersSampler(self.policy, batch_tokens).sample(requests, decoding)
        return reading


def _longest_prompt(family: Family, tokens: int, images: int) -> Prompt:
    pictures = _largest_images(family, tokens - LEAST_TEXT_TOKENS - images, images)
    # With a token between them, or two images would be taken for one.
    ids = [token for picture in pictures for token in (*family.expand_placeholder(picture), 0)]
    # As if perturbed, so that no pass finds the features of an earlier one.
    padded = (0, *ids, *[0] * (tokens - len(ids) - 1))
    return Prompt("", padded, tuple(pictures), perturbed=True)


def _largest_images(family: Family, room: int, images: int) -> Sequence[Image.Image]:
    """Some families give a wide image more tokens than a square one, and some give all as many."""
    for count in range(images if family.sees_images else 0, 0, -1):
        area = float(family.max_pixels)
        while area >= 1:
            sides = ((math.sqrt(area * ratio), math.sqrt(area / ratio)) for ratio in (1, 2, 3, 4))
            shapes = (Image.new("RGB", (int(wide), max(1, int(high)))) for wide, high in sides)
            sized = [(len(family.expand_placeholder(image)), image) for image in shapes]
            if fitting := [pair for pair in sized if count * pair[0] <= room]:
                return [max(fitting, key=lambda pair: pair[0])[1]] * count
            area *= 0.9
    return []
