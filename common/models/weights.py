"""A policy's weights as a plain model has them: whole, and with any adapter merged in."""

from collections.abc import Iterator

import torch
from torch import Tensor

from common.models.policy import Policy
from common.models.sharding import gathered


def plain_weights(policy: Policy) -> Iterator[tuple[str, Tensor]]:
    """One at a time, under transformers' names. Every worker must read to the end."""
    model = policy.model
    for name, weight in model.named_parameters():
        if ".lora_" in name:
            continue
        owner, is_adapted, _ = name.partition(".base_layer.weight")
        layer = model.get_submodule(owner) if is_adapted else None
        with torch.no_grad(), gathered(layer.parameters() if layer else [weight]):
            # A new tensor: merging in place and undoing it would wear the base down by rounding.
            whole = weight + layer.get_delta_weight("default") if layer else weight.detach()
        yield name.replace(".base_layer.", "."), whole
