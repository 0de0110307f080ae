"""The least time that an H100 takes for an operation: for its arithmetic or for its bytes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

PEAK_FLOPS = 989e12
# What its best kernels reach. float32 products do not use its tensor cores.
MATRIX_FLOPS = {torch.bfloat16: 750e12, torch.float32: 60e12}
ATTENTION_FLOPS = {torch.bfloat16: 350e12, torch.float32: 60e12}
BYTES_A_SECOND = 3e12
# These touch only the rows that they pick.
GATHERS = ("embedding", "index", "index_select", "gather")


def cost_of(
    name: str,
    args: Sequence[Any],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    bounds: Sequence[Tensor | None],
) -> float:
    """`bounds` has the values of those inputs that say where sequences end."""
    read = outputs if name in GATHERS else () if "zeros" in name else inputs
    moved = sum(tensor.nbytes for tensor in (*read, *outputs)) + 2 * scratch_bytes(name, inputs)
    computing = 0.0
    if name in ("mm", "addmm", "bmm"):
        computing = 2 * outputs[0].numel() * inputs[-1].size(-2) / MATRIX_FLOPS[inputs[0].dtype]
    elif name == "_grouped_mm":
        # Each token meets one expert, whichever side the tokens are on.
        left, right = args[:2]
        computing = 2 * left.shape[-2:].numel() * right.size(-1) / MATRIX_FLOPS[left.dtype]
    elif name in ("convolution", "convolution_backward"):
        result, weight = (outputs[0], args[1]) if name == "convolution" else (args[0], args[2])
        computing = 2 * result.numel() * weight.shape[1:].numel() / MATRIX_FLOPS[weight.dtype]
    elif "attention" in name or "varlen_attn" in name:
        computing = _attention_flops(name, args, bounds) / ATTENTION_FLOPS[inputs[0].dtype]
    return max(computing, moved / BYTES_A_SECOND)


def scratch_bytes(name: str, inputs: Sequence[Tensor]) -> int:
    """Flash attention's backward pass has the gradients of keys and values for each query head."""
    if name != "_varlen_attn_backward":
        return 0
    _, query, key, *_ = inputs
    sharing = query.size(1) // key.size(1)
    return 4 * query.numel() + (2 * sharing * key.nbytes if sharing > 1 else 0)


def _attention_flops(name: str, args: Sequence[Any], bounds: Sequence[Tensor | None]) -> float:
    is_backward = "backward" in name
    query, key = args[is_backward : is_backward + 2]
    if "varlen" in name:
        queries, keys = (one.diff().double() for one in bounds if one is not None)
        is_causal = next(flag for flag in args if isinstance(flag, bool))
        pairs = (queries * (keys - is_causal * queries / 2)).sum().item()
        products = pairs * query.shape[1:].numel()
    else:
        products = query.numel() * key.size(2)
    return float((10 if is_backward else 4) * products)
