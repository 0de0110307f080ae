"""Linear layers that multiply with oneDNN on a CPU.

torch's float32 default is MKL, which runs at about half of oneDNN's rate on AMD processors.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

# Below this, a call costs more than it saves.
MIN_WEIGHTS = 100_000
FEW_ROWS = 64
HAS_ONEDNN = torch.backends.mkldnn.is_available()


def use_fast_linears(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear and module.in_features * module.out_features >= MIN_WEIGHTS:
            module.__class__ = FastLinear


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    is_plain = weight.is_cpu and weight.dtype == inputs.dtype == torch.float32
    is_worth_it = weight.numel() >= MIN_WEIGHTS and inputs.numel() > 0
    if not (HAS_ONEDNN and is_plain and is_worth_it) or torch.is_autocast_enabled("cpu"):
        return nn.functional.linear(inputs, weight, bias)
    apply = _Linear.apply if torch.is_grad_enabled() else onednn_linear
    outputs: Tensor = apply(inputs, weight, bias)
    return outputs


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    multiply = torch.ops.mkldnn._linear_pointwise
    if bias is None and math.prod(inputs.shape[:-1]) <= FEW_ROWS:
        # oneDNN copies its second argument into blocks, so that should be the small one.
        flipped: Tensor = multiply(
            weight, inputs.reshape(-1, inputs.size(-1)), None, "none", [], ""
        )
        return flipped.T.reshape(*inputs.shape[:-1], -1).clone(
            memory_format=torch.contiguous_format
        )
    outputs: Tensor = multiply(inputs, weight, bias, "none", [], "")
    return outputs


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(inputs, weight)
        return onednn_linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (gradient,) = context.saved_tensors, upstream
        rows, row_gradients = inputs.reshape(-1, inputs.size(-1)), gradient.reshape(-1, len(weight))
        for_inputs, for_weight, for_bias = context.needs_input_grad
        return (
            onednn_linear(gradient, weight.T) if for_inputs else None,
            onednn_linear(row_gradients.T, rows.T) if for_weight else None,
            row_gradients.sum(0) if for_bias else None,
        )
