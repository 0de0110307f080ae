"""Gives transformers' norms and MLPs our kernels. Their weights and names stay as they are."""

from typing import Any

from torch import Tensor, nn

from common.models import kernels

# By name, since look-alikes may differ: Gemma's and Qwen3.5's norms add 1 to their weight.
NORMS = (
    "LlamaRMSNorm",
    "Qwen2RMSNorm",
    "Qwen2VLRMSNorm",
    "Qwen2_5_VLRMSNorm",
    "Qwen3RMSNorm",
    "Qwen3VLTextRMSNorm",
    "Qwen3VLMoeTextRMSNorm",
)
MLPS = ("LlamaMLP", "Qwen2MLP", "Qwen2_5_VLMLP", "Qwen3MLP", "Qwen3VLTextMLP", "Qwen3_5MLP")
SILUS = ("SiLU", "SiLUActivation")


def fuse_layers(model: nn.Module) -> None:
    for module in model.modules():
        name = type(module).__name__
        if name in NORMS:
            module.__class__ = FusedNorm
        elif name in MLPS and type(module.act_fn).__name__ in SILUS:
            module.__class__ = FusedMLP


class FusedNorm(nn.Module):
    weight: Tensor
    variance_epsilon: float

    def forward(self, hidden: Tensor) -> Tensor:
        normed: Tensor = kernels.rms_norm(hidden.flatten(0, -2), self.weight, self.variance_epsilon)
        return normed.view(hidden.shape)


class FusedMLP(nn.Module):
    gate_proj: Any
    up_proj: Any
    down_proj: Any

    def forward(self, hidden: Tensor) -> Tensor:
        rows = hidden.flatten(0, -2)
        mixed: Tensor = self.down_proj(kernels.swiglu(self.gate_proj(rows), self.up_proj(rows)))
        return mixed.view(hidden.shape)
