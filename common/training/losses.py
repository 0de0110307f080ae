"""The loss of each token, and how tokens add up to the loss of an update.

Axes: N the tokens of a micro-batch, one sequence after another.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from common.config.schema import Average
from common.models.devices import to_device

MAX_IMPORTANCE_WEIGHT = 2.0
MAX_LOG_RATIO = 20.0
CLIP_FRACTION = "clip_fraction"


@dataclass(frozen=True)
class MicroBatch:
    lengths: Sequence[int]
    """Of its sequences, which are always whole."""
    logprobs_N: Tensor
    old_N: Tensor
    """The trainer's log-probs before the step's first update."""
    sampler_N: Tensor
    advantages_N: Tensor
    entropy_N: Tensor | None = None
    reference_N: Tensor | None = None


@dataclass(frozen=True)
class Losses:
    losses_N: Tensor
    metrics: Mapping[str, Tensor] = field(default_factory=dict)
    """A value for each token. The step logs their mean."""


@dataclass(frozen=True)
class Clip:
    """The least and the greatest ratio."""

    low: float
    high: float


class ClippedLoss(Protocol):
    def __call__(self, batch: MicroBatch, clip: Clip) -> Losses: ...


def ppo(batch: MicroBatch, clip: Clip) -> Losses:
    return _clipped(ratio_of(batch.logprobs_N - batch.old_N), batch.advantages_N, clip)


def gspo(batch: MicroBatch, clip: Clip) -> Losses:
    """PPO with one ratio for a sequence: the geometric mean of its tokens'."""
    log_ratios = (batch.logprobs_N - batch.old_N).split(list(batch.lengths))
    means_N = torch.cat([part.mean().expand_as(part) for part in log_ratios])
    return _clipped(ratio_of(means_N), batch.advantages_N, clip)


def cispo(batch: MicroBatch, clip: Clip) -> Losses:
    """The ratio is only a weight, so a token that is clipped keeps a gradient."""
    ratio_N = ratio_of(batch.logprobs_N.detach() - batch.old_N)
    losses_N = -ratio_N.clamp_max(clip.high) * batch.advantages_N * batch.logprobs_N
    return Losses(losses_N, {CLIP_FRACTION: (ratio_N > clip.high) & (batch.advantages_N != 0)})


LOSSES: dict[str, ClippedLoss] = {"ppo": ppo, "gspo": gspo, "cispo": cispo}


def ratio_of(log_ratio: Tensor) -> Tensor:
    return log_ratio.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp()


def importance_weight(old: Tensor, sampler: Tensor) -> Tensor:
    """Corrects for the difference between trainer and sampler."""
    return (old - sampler).detach().exp().clamp_max(MAX_IMPORTANCE_WEIGHT)


def policy_loss(
    logprobs: Tensor, old: Tensor, sampler: Tensor, advantages: Tensor, clip: float
) -> Tensor:
    """PPO's clipped surrogate, weighted for the difference between trainer and sampler."""
    clipped = _clipped(ratio_of(logprobs - old), advantages, Clip(1 - clip, 1 + clip))
    return importance_weight(old, sampler) * clipped.losses_N


def _clipped(ratio_N: Tensor, advantages_N: Tensor, clip: Clip) -> Losses:
    free_N, held_N = ratio_N * advantages_N, ratio_N.clamp(clip.low, clip.high) * advantages_N
    return Losses(-torch.minimum(free_N, held_N), {CLIP_FRACTION: held_N < free_N})


DIVISORS: dict[Average, Callable[[Sequence[int], int], int | None]] = {
    "sequence": lambda lengths, max_new_tokens: None,
    "token": lambda lengths, max_new_tokens: sum(lengths),
    "constant": lambda lengths, max_new_tokens: len(lengths) * max_new_tokens,
}
"""From the lengths of all an update's sequences to the `divisor` of `share_of_mean`."""


def share_of_mean(
    token_losses: Tensor,
    lengths: Sequence[int],
    sequences_in_update: int,
    divisor: int | None = None,
) -> Tensor:
    """These sequences' part of the update's mean of per-sequence means, or of its sum / `divisor`.

    The denominator is the whole update's, so the parts add up alike however it is split.
    """
    weights = [torch.full((n,), 1 / (divisor or n * sequences_in_update)) for n in lengths]
    return (token_losses * to_device(torch.cat(weights), token_losses.device)).sum()
