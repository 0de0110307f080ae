"""Attention for a prompt that several responses share, plugged into transformers' own layers.

A pack is one row of tokens that holds trees: a trunk, which is a prompt, and then its branches.
A branch sees its trunk and itself. No mask over the whole row is ever built.

Axes: L packed tokens, G branches of a tree, T tokens of a branch, H heads, D head size.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

ATTENTION_NAME = "shared_prompt"


class Layout(Protocol):
    """Which tokens see which. It reaches every layer as a keyword argument of the model."""

    def attend(self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        """The queries are already scaled. Keys and values may have fewer heads."""


class TreeLayout:
    def __init__(self, trunk: int, branches: Sequence[int], device: torch.device) -> None:
        self.trunk = trunk
        self.length = trunk + sum(branches)
        lengths_G1 = torch.tensor(branches)[:, None]
        steps_T = torch.arange(max(branches))
        # A short branch is padded by repeating its last token, which no real token then sees.
        starts_G1 = trunk + lengths_G1.cumsum(0) - lengths_G1
        self._padded_GT = (starts_G1 + steps_T.minimum(lengths_G1 - 1)).to(device)
        self._real = (steps_T < lengths_G1).flatten().nonzero()[:, 0].to(device)

    def attend(self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        branches, longest = self._padded_GT.shape

        def trunk(tokens_LHD: Tensor) -> Tensor:
            return tokens_LHD[None, : self.trunk].transpose(1, 2)

        def padded(tokens_LHD: Tensor) -> Tensor:
            picked = tokens_LHD.index_select(0, self._padded_GT.flatten())
            return torch.unflatten(picked, 0, (branches, longest)).transpose(1, 2)

        def visible(tokens_LHD: Tensor) -> Tensor:
            return torch.cat(
                [trunk(tokens_LHD).expand(branches, -1, -1, -1), padded(tokens_LHD)], 2
            )

        from_trunk = scaled_dot_product_attention(
            trunk(q_LHD), trunk(k_LHD), trunk(v_LHD), is_causal=True, scale=1.0, enable_gqa=True
        )
        # On a GPU this causal form goes to the flash kernel, with no mask in memory.
        causal = causal_lower_right(longest, self.trunk + longest)
        from_branches = scaled_dot_product_attention(
            padded(q_LHD), visible(k_LHD), visible(v_LHD), causal, scale=1.0, enable_gqa=True
        )
        unpadded = from_branches.transpose(1, 2).flatten(0, 1).index_select(0, self._real)
        return torch.cat([from_trunk[0].transpose(0, 1), unpadded])


class PackLayout:
    def __init__(self, trees: Sequence[TreeLayout]) -> None:
        self.trees = trees

    def attend(self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        lengths = [tree.length for tree in self.trees]
        parts = (tensor.split(lengths) for tensor in (q_LHD, k_LHD, v_LHD))
        return torch.cat([tree.attend(*qkv) for tree, *qkv in zip(self.trees, *parts, strict=True)])


def _attend_by_layout(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float,
    sliding_window: int | None = None,
    **unused: object,
) -> tuple[Tensor, None]:
    if sliding_window is not None:
        raise NotImplementedError("Layers with sliding-window attention are not supported.")
    # Under autocast, the rotary embedding leaves queries and keys in float32.
    qkv = (tensor[0].transpose(0, 1).to(value.dtype) for tensor in (query * scaling, key, value))
    return layout.attend(module.layer_idx, *qkv)[None], None


AttentionInterface.register(ATTENTION_NAME, _attend_by_layout)
