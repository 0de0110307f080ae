"""Copies of a prompt's tokens, for the responses that share it."""

from typing import Any

import torch
from torch import Tensor


def pick_tokens(tokens: Tensor, places: Tensor) -> Tensor:
    """Picks along the first axis, some tokens many times, and sums their gradients in float32."""
    picked: Tensor = _Repeat.apply(tokens, places)
    return picked


class _Repeat(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tokens: Tensor, places: Tensor) -> Tensor:
        context.places, context.shape = places, tokens.shape
        return tokens.index_select(0, places)

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        (gradient,) = upstream
        summed = gradient.new_zeros(context.shape, dtype=torch.float32)
        return summed.index_add_(0, context.places, gradient.float()).to(gradient.dtype), None
