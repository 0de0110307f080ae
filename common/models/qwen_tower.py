"""Qwen's vision attention in one call for a layer, where transformers has one a window or image.

A layout is what a tower would otherwise work out on the GPU, and then wait to read back.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import vision_utils
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import (
    Qwen2_5_VLVisionAttention,
    apply_rotary_pos_emb_vision,
)

from common.models import flash, kernels
from common.models.devices import to_device


def speed_up_tower(tower: Any, fused: bool) -> None:
    for block in tower.blocks:
        block.attn.__class__, block.attn.is_fused = WindowAttention, fused


def whole_image_layout(tower: Any, grids: Tensor) -> dict[str, object]:
    positions = vision_utils.get_vision_position_ids(grids, tower.spatial_merge_size)
    images = _bounds(tower, vision_utils.get_vision_cu_seqlens(grids), "cu_seqlens", "max_seqlen")
    return images | {"position_ids": to_device(positions, tower.device)}


def tower_layout(tower: Any, grids: Tensor) -> dict[str, object]:
    """For Qwen2.5-VL, most of whose layers attend within windows."""
    order, windows = vision_utils.get_vision_window_index(
        grids, tower.spatial_merge_size, tower.window_size, tower.patch_size
    )
    return (
        whole_image_layout(tower, grids)
        | _bounds(tower, windows, "cu_window_seqlens", "max_window_seqlen")
        | {"window_index": to_device(order, tower.device)}
    )


def interpolated_layout(tower: Any, grids: Tensor) -> dict[str, object]:
    """For Qwen3-VL and Qwen3.5, which stretch a learnt grid of positions over each image."""
    corners, weights = vision_utils.get_vision_interpolation_indices_and_weights(
        grids,
        tower.num_grid_per_side,
        tower.interpolation_mode,
        tower.interpolation_align_corners,
        tower.spatial_merge_size,
    )
    return whole_image_layout(tower, grids) | {
        "interp_indices": to_device(corners, tower.device),
        "interp_weights": to_device(weights, tower.device),
    }


def _bounds(tower: Any, bounds: Tensor, key: str, longest_key: str) -> dict[str, object]:
    if not flash.has_flash(tower.device, tower.dtype):
        return {key: bounds}
    segments = flash.Segments.of(bounds.diff().tolist(), tower.device)
    return {key: segments.bounds, longest_key: segments.longest}


class WindowAttention(Qwen2_5_VLVisionAttention):  # type: ignore[misc]
    """The towers of Qwen2-VL, Qwen3-VL and Qwen3.5 have the same layer under other names."""

    is_fused: bool

    def forward(
        self,
        hidden_states: Tensor,
        cu_seqlens: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        max_seqlen: int | None = None,
        **others: object,
    ) -> Any:
        if max_seqlen is None:
            return super().forward(hidden_states, cu_seqlens, position_embeddings, **others)
        qkv_L3HD = torch.unflatten(self.qkv(hidden_states), 1, (3, self.num_heads, -1))
        qk_L2HD, v_L1HD = qkv_L3HD.split([2, 1], 1)
        if self.is_fused:
            qk = kernels.rotary(qk_L2HD.flatten(1, 2), *position_embeddings).chunk(2, 1)
        else:
            qk = apply_rotary_pos_emb_vision(*qk_L2HD.unbind(1), *position_embeddings)
        segments = flash.Segments(cu_seqlens, max_seqlen)
        attended_LHD = flash.flash_attention(
            (*qk, v_L1HD.squeeze(1)), segments, segments, causal=False, scale=self.scaling
        )
        return self.proj(attended_LHD.flatten(1))
