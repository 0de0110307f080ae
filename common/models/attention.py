"""Attention for a prompt that several responses share, plugged into transformers' own layers.

A pack is one row of tokens that holds trees: a trunk, which is a prompt, and then its branches.
A branch sees its trunk and itself. No mask over the whole row is ever built.

A layer may have a window, which is the number of tokens that each sees, itself included. A trunk
may have spans, within which a token also sees those that come after it.

Axes: L packed tokens, G branches of a tree, T tokens of a branch, H heads, D head size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from common.models import flash
from common.models.devices import to_device
from common.models.picking import pick_tokens
from common.models.recurrence import Batches, Context, Scan

ATTENTION_NAME = "shared_prompt"
# What transformers passes to an attention function without asking anything of it.
IDLE_ARGUMENTS = ("position_ids", "cache_position", "output_router_logits", "return_dict")
LAYER_TYPES = ("full_attention", "sliding_attention")


class Layout(Protocol):
    """Which tokens see which. It reaches every layer as a keyword argument of the model."""

    def attend(
        self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, window: int | None = None
    ) -> Tensor:
        """The queries are already scaled. Keys and values may have fewer heads."""

    def with_context(self, layer: int, tokens: Tensor, reach: int) -> tuple[Tensor, Tensor]:
        """For a convolution: a row in which each token follows the `reach` that lead up to it.

        Also gives the tokens' places in that row. Before a prompt there are zeros.
        """

    def recur(self, layer: int, scan: Scan, inputs: Sequence[Tensor]) -> Tensor:
        """For a layer with a state: from inputs [L, ...] to outputs [L, ...]."""


class TreeLayout:
    """Where there is no flash kernel, a tree takes two calls, and its branches are padded."""

    def __init__(
        self, trunk: int, branches: Sequence[int], device: torch.device, spans: Sequence[range] = ()
    ) -> None:
        self.trunk = trunk
        self.branches = branches
        self.length = trunk + sum(branches)
        self.device = device
        self.spans = spans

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

    def attend(
        self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, window: int | None = None
    ) -> Tensor:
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

        mask = self._trunk_mask(window)
        from_trunk = scaled_dot_product_attention(
            trunk(q_LHD),
            trunk(k_LHD),
            trunk(v_LHD),
            mask,
            is_causal=mask is None,
            scale=1.0,
            enable_gqa=True,
        )
        causal = q_LHD.new_ones(longest, self.trunk + longest, dtype=torch.bool).tril_(self.trunk)
        if window:
            causal.triu_(self.trunk + 1 - window)
        from_branches = scaled_dot_product_attention(
            padded(q_LHD), visible(k_LHD), visible(v_LHD), causal, scale=1.0, enable_gqa=True
        )
        unpadded = from_branches.transpose(1, 2).flatten(0, 1).index_select(0, real)
        return torch.cat([from_trunk[0].transpose(0, 1), unpadded])

    def _trunk_mask(self, window: int | None) -> Tensor | None:
        """None where it would be the causal one."""
        window = window or self.trunk
        if not self.spans and window >= self.trunk:
            return None
        mask = torch.ones(self.trunk, self.trunk, dtype=torch.bool, device=self.device).tril_()
        for span in self.spans:
            mask[span.start : span.stop, span.start : span.stop].fill_(True)
        return mask.triu_(1 - window)


@dataclass(frozen=True)
class _Call:
    """One call of the flash kernel."""

    visible: Tensor
    """The places of its keys and values."""
    queries: flash.Segments
    keys: flash.Segments

    def attend(
        self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, causal: bool, window: int | None
    ) -> Tensor:
        seen = (pick_tokens(tensor, self.visible) for tensor in (k_LHD, v_LHD))
        return flash.flash_attention((q_LHD, *seen), self.queries, self.keys, causal, 1.0, window)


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
        self._device = trees[0].device
        self._calls: dict[int | None, _Call] = {}
        self._contexts: dict[int, Context] = {}

    @cached_property
    def in_trunks(self) -> Tensor:
        return self._joined(self.trunks)

    @cached_property
    def in_branches(self) -> Tensor:
        return self._joined([branch for of_tree in self.branches for branch in of_tree])

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.trunks, self.branches, self._device)

    def context(self, reach: int) -> Context:
        if reach not in self._contexts:
            self._contexts[reach] = Context.of(self.trunks, self.branches, reach, self._device)
        return self._contexts[reach]

    def with_context(self, layer: int, tokens: Tensor, reach: int) -> tuple[Tensor, Tensor]:
        context = self.context(reach)
        return context.row(tokens), context.places_L

    def recur(self, layer: int, scan: Scan, inputs: Sequence[Tensor]) -> Tensor:
        return self.batches.run(scan, inputs)[0]

    def attend(
        self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, window: int | None = None
    ) -> Tensor:
        if flash.has_flash(q_LHD.device, q_LHD.dtype):
            return self._attend_at_once(q_LHD, k_LHD, v_LHD, window)
        lengths = [tree.length for tree in self.trees]
        parts = (tensor.split(lengths) for tensor in (q_LHD, k_LHD, v_LHD))
        return torch.cat(
            [tree.attend(q, k, v, window) for tree, q, k, v in zip(self.trees, *parts, strict=True)]
        )

    def _attend_at_once(
        self, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, window: int | None
    ) -> Tensor:
        """Each branch gets its own copy of its trunk's keys and values.

        Attending to the two apart and mixing the results would spare the copies, but the weights
        of that mix have no gradient in the flash kernel.
        """
        attended_LHD = self._causal_call(window).attend(q_LHD, k_LHD, v_LHD, True, window)
        if not any(tree.spans for tree in self.trees):
            return attended_LHD
        # The kernel takes no mask, so the spans' tokens attend once more, up to their span's end.
        places, call = self._span_call
        both_ways = call.attend(q_LHD.index_select(0, places), k_LHD, v_LHD, False, window)
        return attended_LHD.index_copy(0, places, both_ways)

    def _causal_call(self, window: int | None) -> _Call:
        if window not in self._calls:
            asking, seen = [], []
            for trunk, branches in zip(self.trunks, self.branches, strict=True):
                in_reach = trunk[-window:] if window else trunk
                asking += [trunk, *branches]
                seen += [trunk, *(torch.cat([in_reach, branch]) for branch in branches)]
            self._calls[window] = self._call(asking, seen)
        return self._calls[window]

    @cached_property
    def _span_call(self) -> tuple[Tensor, _Call]:
        asking, seen = [], []
        for tree, trunk in zip(self.trees, self.trunks, strict=True):
            asking += [trunk[span.start : span.stop] for span in tree.spans]
            seen += [trunk[: span.stop] for span in tree.spans]
        return self._joined(asking), self._call(asking, seen)

    def _call(self, asking: list[Tensor], seen: list[Tensor]) -> _Call:
        sides = (flash.Segments.of([*map(len, side)], self._device) for side in (asking, seen))
        return _Call(self._joined(seen), *sides)

    def _joined(self, places: list[Tensor]) -> Tensor:
        return to_device(torch.cat(places), self._device)


def _attend_by_layout(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    layout: Layout,
    scaling: float,
    sliding_window: int | None = None,
    **others: object,
) -> tuple[Tensor, None]:
    if asked := _unsupported(module, others | {"attention_mask": attention_mask}):
        raise NotImplementedError(f"Attention with {', '.join(asked)} is not supported.")
    # Under autocast, the rotary embedding leaves queries and keys in float32.
    q, k, v = (one[0].transpose(0, 1).to(value.dtype) for one in (query * scaling, key, value))
    return layout.attend(module.layer_idx, q, k, v, sliding_window)[None], None


def _unsupported(module: Any, arguments: dict[str, object]) -> list[str]:
    """The probe may miss these: its scores stay below a cap, and its prompts within a chunk."""
    is_causal = arguments.pop("is_causal", None)
    asked = [
        name
        for name, value in arguments.items()
        if name not in IDLE_ARGUMENTS and (isinstance(value, Tensor) or value)
    ]
    if not (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        asked.append("is_causal=False")
    # Some kinds of layer differ only in their mask, which transformers does not build for us.
    kinds = getattr(getattr(module, "config", None), "layer_types", None)
    if kinds and kinds[module.layer_idx] not in LAYER_TYPES:
        asked.append(kinds[module.layer_idx])
    return asked


AttentionInterface.register(ATTENTION_NAME, _attend_by_layout)
