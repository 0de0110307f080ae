"""Qwen2-VL: as Qwen2.5-VL, except that its tower has no windows."""

from typing import Any

from torch import Tensor

from common.models.qwen2_5_vl import Qwen25VL
from common.models.qwen_tower import whole_image_layout


class Qwen2VL(Qwen25VL):
    def _tower_layout(self, tower: Any, grids: Tensor) -> dict[str, object]:
        return whole_image_layout(tower, grids)
