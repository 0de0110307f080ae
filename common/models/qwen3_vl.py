"""Qwen3-VL: a token for each 32 by 32 pixels, with more features for the first layers.

transformers calls those "deepstack". Here they lie to the right of a token's embedding, so whatever
keeps or places an image's embeddings takes them along.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from common.models.qwen2_5_vl import Qwen25VL
from common.models.qwen_tower import interpolated_layout


class Qwen3VL(Qwen25VL):
    def _tower_layout(self, tower: Any, grids: Tensor) -> dict[str, object]:
        return interpolated_layout(tower, grids)

    def _features(self, output: Any) -> Sequence[Tensor]:
        of_images = zip(output.pooler_output, *output.deepstack_features, strict=True)
        return [torch.cat(levels, 1) for levels in of_images]

    def decoder_inputs(self, model: Any, embeddings: Tensor) -> dict[str, object]:
        first, *deeper = embeddings.split(model.config.text_config.hidden_size, -1)
        return {"inputs_embeds": first.contiguous(), "deepstack_visual_embeds": deeper}

    def speed_up(self, model: Any, fused: bool) -> None:
        super().speed_up(model, fused)
        model.get_decoder()._deepstack_process = _add_everywhere


def _add_everywhere(hidden: Tensor, is_image: None, features: Tensor) -> Tensor:
    """They are zero for text. transformers picks tokens by a mask, which makes the host wait."""
    return hidden + features
