"""The parts of a transformers model, and what we change in how they run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from common.models.family import Family
from common.models.fusing import fuse_layers


def recompute_layers(model: nn.Module) -> None:
    """transformers' own switch needs training mode, which would turn on a layer's dropout."""
    for module in model.modules():
        if isinstance(module, GradientCheckpointingLayer):
            module.forward = partial(_recomputed, module.forward)


def _recomputed(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)


def share_prompts(model: Any, family: Family, fused: bool) -> None:
    """Fits a model out for the shared path. `fused` allows compiled kernels."""
    model.set_attn_implementation(family.attention)
    if fused:
        fuse_layers(model)
    family.speed_up(model, fused)
