"""How many weights a model has, of each kind."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from common.models.policy import Policy
from common.models.precision import trained_weights

# What the configs of transformers call the number of experts.
EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")


@dataclass(frozen=True)
class Weights:
    """Numbers of elements."""

    trained: int
    frozen: int
    largest: int
    language: float
    """Of the language model's layers, those that one token meets, without any adapter."""
    largest_in_layers: int
    head: int

    @property
    def total(self) -> int:
        return self.trained + self.frozen


def count_weights(policy: Policy) -> Weights:
    sizes = [weight.numel() for weight in policy.parameters()]
    trained = sum(weight.numel() for weight in trained_weights(policy))
    stacks = (one for one in policy.model.get_decoder().modules() if isinstance(one, nn.ModuleList))
    in_layers = {
        weight
        for stack in stacks
        for name, weight in stack.named_parameters()
        if "lora_" not in name
    }
    routed = {weight for name, weight in policy.named_parameters() if ".experts." in name}
    share = _share_of_experts(policy.model.config.get_text_config())
    return Weights(
        trained,
        sum(sizes) - trained,
        max(sizes),
        sum(weight.numel() * (share if weight in routed else 1) for weight in in_layers),
        max(weight.numel() for weight in in_layers),
        policy.head.weight.numel(),
    )


def _share_of_experts(text: Any) -> float:
    experts = next(filter(None, (getattr(text, name, None) for name in EXPERTS)), None)
    chosen = getattr(text, "num_experts_per_tok", None)
    return float(chosen / experts) if chosen and experts else 1.0
