"""Attention for a prompt that several responses share, plugged into transformers' own layers.

A pack is one row of tokens that holds trees: a trunk, which is a prompt, and then its branches.
A branch sees its trunk and itself. No mask over the whole row is ever built.

Axes: L packed tokens, G branches of a tree, T tokens of a branch, H heads, D head size.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from common.models import flash
from common.models.devices import to_device

ATTENTION_NAME = "shared_prompt"


class Layout(Protocol):
    """Which tokens see which. It reaches every layer as a keyword argument of the model."""

    def attend(self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        """The queries are already scaled. Keys and values may have fewer heads."""


class TreeLayout:
    """Where there is no flash kernel, a tree takes two calls, and its branches are padded."""

    def __init__(self, trunk: int, branches: Sequence[int], device: torch.device) -> None:
        self.trunk = trunk
        self.branches = branches
        self.length = trunk + sum(branches)
        self.device = device

    @cached_property
    def _padding(self) -> tuple[Tensor, Tensor]:
        """The token at each place of the padded branches, and the places that are not padding."""
        lengths_G1 = torch.tensor(self.branches)[:, None]
        steps_T = torch.arange(max(self.branches))
        # A short branch is padded by repeating its last token, which no real token then sees.
        starts_G1 = self.trunk + lengths_G1.cumsum(0) - lengths_G1
        padded_GT = starts_G1 + steps_T.minimum(lengths_G1 - 1)
        real = (steps_T < lengths_G1).flatten().nonzero()[:, 0]
        return to_device(padded_GT, self.device), to_device(real, self.device)

    def attend(self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        padded_GT, real = self._padding
        branches, longest = padded_GT.shape
        if not q_LHD.is_cpu:
            # With shared heads, a GPU would fall back to a kernel that writes out every score.
            sharing = q_LHD.size(1) // k_LHD.size(1)
            k_LHD, v_LHD = k_LHD.repeat_interleave(sharing, 1), v_LHD.repeat_interleave(sharing, 1)

        def trunk(tokens_LHD: Tensor) -> Tensor:
            return tokens_LHD[None, : self.trunk].transpose(1, 2)

        def padded(tokens_LHD: Tensor) -> Tensor:
            picked = tokens_LHD.index_select(0, padded_GT.flatten())
            return torch.unflatten(picked, 0, (branches, longest)).transpose(1, 2)

        def visible(tokens_LHD: Tensor) -> Tensor:
            return torch.cat(
                [trunk(tokens_LHD).expand(branches, -1, -1, -1), padded(tokens_LHD)], 2
            )

        from_trunk = scaled_dot_product_attention(
            trunk(q_LHD), trunk(k_LHD), trunk(v_LHD), is_causal=True, scale=1.0, enable_gqa=True
        )
        causal = q_LHD.new_ones(longest, self.trunk + longest, dtype=torch.bool).tril_(self.trunk)
        from_branches = scaled_dot_product_attention(
            padded(q_LHD), visible(k_LHD), visible(v_LHD), causal, scale=1.0, enable_gqa=True
        )
        unpadded = from_branches.transpose(1, 2).flatten(0, 1).index_select(0, real)
        return torch.cat([from_trunk[0].transpose(0, 1), unpadded])


class PackLayout:
    """Its indices are worked out on the host: a mask on the GPU would have to be read back."""

    def __init__(self, trees: Sequence[TreeLayout]) -> None:
        self.trees = trees
        self.trunks: list[Tensor] = []
        self.branches: list[Sequence[Tensor]] = []
        lengths = [tree.length for tree in trees]
        for tree, places in zip(trees, torch.arange(sum(lengths)).split(lengths), strict=True):
            trunk, *branches = places.split([tree.trunk, *tree.branches])
            self.trunks.append(trunk)
            self.branches.append(branches)

    @cached_property
    def in_trunks(self) -> Tensor:
        return self._joined(self.trunks)

    @cached_property
    def in_branches(self) -> Tensor:
        return self._joined([branch for of_tree in self.branches for branch in of_tree])

    def attend(self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        if flash.has_flash(q_LHD.device, q_LHD.dtype):
            return self._attend_at_once(q_LHD, k_LHD, v_LHD)
        lengths = [tree.length for tree in self.trees]
        parts = (tensor.split(lengths) for tensor in (q_LHD, k_LHD, v_LHD))
        return torch.cat([tree.attend(*qkv) for tree, *qkv in zip(self.trees, *parts, strict=True)])

    def _attend_at_once(self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor) -> Tensor:
        """Each branch gets its own copy of its trunk's keys and values.

        Attending to the two apart and mixing the results would spare the copies, but the weights
        of that mix have no gradient in the flash kernel.
        """
        visible, queries, keys = self._segments
        seen = (_Repeat.apply(tensor, visible) for tensor in (k_LHD, v_LHD))
        return flash.flash_attention((q_LHD, *seen), queries, keys, causal=True, scale=1.0)

    @cached_property
    def _segments(self) -> tuple[Tensor, flash.Segments, flash.Segments]:
        asking, seen = [], []
        for trunk, branches in zip(self.trunks, self.branches, strict=True):
            asking += [trunk, *branches]
            seen += [trunk, *(torch.cat([trunk, branch]) for branch in branches)]
        device = self.trees[0].device
        queries, keys = (flash.Segments.of([*map(len, side)], device) for side in (asking, seen))
        return self._joined(seen), queries, keys

    def _joined(self, places: list[Tensor]) -> Tensor:
        return to_device(torch.cat(places), self.trees[0].device)


class _Repeat(torch.autograd.Function):
    """Picks tokens, some of them many times, and sums their gradients in float32."""

    @staticmethod
    def forward(context: Any, tokens_LHD: Tensor, places: Tensor) -> Tensor:
        context.places, context.shape = places, tokens_LHD.shape
        return tokens_LHD.index_select(0, places)

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None]:
        (gradient,) = upstream
        summed = gradient.new_zeros(context.shape, dtype=torch.float32)
        return summed.index_add_(0, context.places, gradient.float()).to(gradient.dtype), None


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
