"""Losses, baselines and rewards as a user would write them."""

import os

import torch

from common.seeding import derive_seed


def ppo(logprobs, old_logprobs, advantages, mask):
    ratio = (logprobs - old_logprobs).exp()
    losses = -torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    return losses, {"ratio": ratio, "seven": 7}


def with_kl_and_entropy(logprobs, advantages, entropy, reference_logprobs):
    gap = reference_logprobs - logprobs
    return -advantages * logprobs + 0.5 * (gap.exp() - gap - 1) - 0.1 * entropy


def fails_on_the_second_worker(logprobs, advantages):
    if os.environ["RANK"] == "1":
        raise KeyError("mine")
    return -advantages * logprobs


def by_ids_alone(rewards, terms):
    return terms["ids"] - terms["ids"].mean(1, keepdim=True)


def varies_at_times(id, completion_ids):
    """In about half of the groups, whatever the weights are."""
    return [float(n == 0 and derive_seed(id[0]) % 2) for n in range(len(completion_ids))]


def never_varies(completions):
    return [1.0] * len(completions)
