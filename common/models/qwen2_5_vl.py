"""Qwen2.5-VL: a token for each 28 by 28 pixels, and positions along three axes."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from common.models.family import Family
from common.models.prompt import Prompt
from common.models.qwen_tower import speed_up_tower, tower_layout

VISION_TOKENS = (
    "<|vision_start|>",
    "<|vision_end|>",
    "<|vision_pad|>",
    "<|image_pad|>",
    "<|video_pad|>",
)


class Qwen25VL(Family):
    def __init__(self, processor: Any, max_pixels: int) -> None:
        super().__init__(processor, max_pixels)
        size = processor.image_processor.size
        size.shortest_edge, size.longest_edge = min(size.shortest_edge, max_pixels), max_pixels

    def vision_token_ids(self) -> set[int]:
        return set(self.processor.tokenizer.convert_tokens_to_ids(list(VISION_TOKENS)))

    def expand_placeholder(self, image: Image) -> list[int]:
        _, rows, columns = self._patch_grid(image)
        patches_per_token: int = self.processor.image_processor.merge_size**2
        return [self.processor.image_token_id] * (rows * columns // patches_per_token)

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        tower, processed = model.model.visual, [self.pixels(image) for image in images]
        grids = torch.cat([pixels["image_grid_thw"] for pixels in processed])
        patches = self.pixel_values(processed, tower.device)
        output = model.get_image_features(patches, grids, **self._tower_layout(tower, grids))
        return list(self._features(output))

    def speed_up(self, model: Any, fused: bool) -> None:
        speed_up_tower(model.model.visual, fused)

    def positions(self, model: Any, prompt: Prompt) -> Tensor:
        ids = torch.tensor([prompt.ids])
        grids = torch.tensor([self._patch_grid(image) for image in prompt.images])
        is_image = (ids == self.processor.image_token_id).int()
        positions: Tensor = model.model.get_rope_index(ids, is_image, grids)[0]
        return positions

    def _tower_layout(self, tower: Any, grids: Tensor) -> dict[str, object]:
        return tower_layout(tower, grids)

    def _features(self, output: Any) -> Sequence[Tensor]:
        of_images: Sequence[Tensor] = output.pooler_output
        return of_images

    def _patch_grid(self, image: Image) -> tuple[int, int, int]:
        settings = self.processor.image_processor
        height, width = smart_resize(
            image.height,
            image.width,
            factor=settings.patch_size * settings.merge_size,
            min_pixels=settings.size.shortest_edge,
            max_pixels=settings.size.longest_edge,
        )
        return 1, height // settings.patch_size, width // settings.patch_size
