"""A policy's weights as a plain model has them: whole, and with any adapter merged in."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from common.models.policy import Policy
from common.models.sharding import gathered


def plain_weights(policy: Policy) -> Iterator[tuple[str, Tensor]]:
    """One at a time, under transformers' names. Every worker must read to the end."""
    yield from _merged(policy, lambda weight: weight.data)
    yield from stored_buffers(policy.model).items()


def stored_buffers(model: nn.Module) -> dict[str, Tensor]:
    """What a model's files hold besides its parameters, such as a router's bias."""
    stored = model.state_dict(keep_vars=True)
    return {name: buffer for name, buffer in model.named_buffers() if name in stored}


def exact_weights(policy: Policy) -> Iterator[tuple[str, Tensor]]:
    """The parameters alone, each trained one as its master has it, and merged in float32."""
    return _merged(policy, policy.master_of)


def _merged(policy: Policy, read: Callable[[nn.Parameter], Tensor]) -> Iterator[tuple[str, Tensor]]:
    model = policy.model
    for name, weight in model.named_parameters():
        if ".lora_" in name:
            continue
        owner, is_adapted, _ = name.partition(".base_layer.weight")
        layer = model.get_submodule(owner) if is_adapted else None
        with torch.no_grad(), gathered(layer.parameters() if layer else [weight]):
            whole = read(weight)
            if layer:
                down, up = (read(part["default"].weight) for part in (layer.lora_A, layer.lora_B))
                # A new tensor: merging in place and undoing it would wear the base down.
                whole = whole.to(up.dtype).addmm(up, down, alpha=layer.scaling["default"])
        yield name.replace(".base_layer.", "."), whole


def as_published(model: Any, weights: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """Under the names and in the shapes of the model's own files, which other libraries know.

    A layer at a time, since one stored tensor may be made of several of its weights.
    """
    for _, of_layer in groupby(weights, key=lambda pair: _layer_of(pair[0])):
        others = {}
        for name, weight in of_layer:
            # transformers turns these only if their shape is not the model's own, and ZeRO-3
            # leaves the model's weights without a shape.
            if model.config.model_type == "qwen3_vl_moe" and ".experts." in name:
                yield name, weight.mT
            else:
                others[name] = weight
        yield from revert_weight_conversion(model, others).items()


def _layer_of(name: str) -> str:
    """A weight that lies in no numbered layer goes by itself."""
    return numbered[0] if (numbered := re.match(r".*?\.\d+\.", name)) else name
