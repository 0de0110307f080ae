"""Qwen2.5-VL's vision attention in one call for a layer, where transformers has one a window."""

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


def tower_layout(tower: Any, grids: Tensor) -> dict[str, object]:
    """What the tower would otherwise work out on the GPU, and then wait to read back."""
    order, windows = vision_utils.get_vision_window_index(
        grids, tower.spatial_merge_size, tower.window_size, tower.patch_size
    )
    images = vision_utils.get_vision_cu_seqlens(grids)
    positions = vision_utils.get_vision_position_ids(grids, tower.spatial_merge_size)
    layout: dict[str, object] = {
        "position_ids": to_device(positions, tower.device),
        "window_index": to_device(order, tower.device),
    }
    for bounds, bounds_key, longest_key in (
        (images, "cu_seqlens", "max_seqlen"),
        (windows, "cu_window_seqlens", "max_window_seqlen"),
    ):
        layout[bounds_key] = bounds
        if flash.has_flash(tower.device, tower.dtype):
            segments = flash.Segments.of(bounds.diff().tolist(), tower.device)
            layout |= {bounds_key: segments.bounds, longest_key: segments.longest}
    return layout


class WindowAttention(Qwen2_5_VLVisionAttention):  # type: ignore[misc]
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
