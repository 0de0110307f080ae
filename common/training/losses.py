"""The loss of each token, and how tokens add up to the loss of an update."""

from collections.abc import Sequence

import torch
from torch import Tensor

from common.models.devices import to_device

MAX_IMPORTANCE_WEIGHT = 2.0
MAX_LOG_RATIO = 20.0


def policy_loss(
    logprobs: Tensor, old: Tensor, sampler: Tensor, advantages: Tensor, clip: float
) -> Tensor:
    """PPO's clipped surrogate, weighted for the difference between trainer and sampler."""
    ratio = (logprobs - old).clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp()
    surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    importance = (old - sampler).detach().exp().clamp_max(MAX_IMPORTANCE_WEIGHT)
    return -importance * surrogate


def share_of_mean(token_losses: Tensor, lengths: Sequence[int], sequences_in_update: int) -> Tensor:
    """These sequences' part of the update's mean of per-sequence means.

    The denominator is the whole update's, so the parts add up alike however it is split.
    """
    weights = torch.cat([torch.full((n,), 1 / (n * sequences_in_update)) for n in lengths])
    return (token_losses * to_device(weights, token_losses.device)).sum()
