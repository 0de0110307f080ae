"""SmolVLM and the other Idefics3 models, with each image as one tile."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image
from torch import Tensor, nn

from common.models.family import Family


class Idefics3(Family):
    def __init__(self, processor: Any, max_pixels: int) -> None:
        super().__init__(processor, max_pixels)
        images = processor.image_processor
        images.do_image_splitting = False
        # Otherwise each image is first blown up to the size of a whole grid of tiles.
        images.size.longest_edge = images.max_image_size["longest_edge"]

    def vision_token_ids(self) -> set[int]:
        processor = self.processor
        frames = {processor.fake_image_token_id, processor.global_image_token_id}
        tiles = set(processor.row_col_ids) - {processor.tokenizer.unk_token_id, None}
        return {processor.image_token_id, *frames, *tiles}

    def expand_placeholder(self, image: Image) -> list[int]:
        text = self.processor.replace_image_token({"rows": [[0]], "cols": [[0]]}, 0)
        return list(self.processor.tokenizer.encode(text, add_special_tokens=False))

    def vision_modules(self, model: Any) -> list[nn.Module]:
        return [model.model.vision_model, model.model.connector]

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        inputs = self.processor.image_processor([[image] for image in images], return_tensors="pt")
        return list(model.get_image_features(**inputs.to(model.device)).pooler_output)
