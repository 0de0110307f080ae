"""Gemma 3: each image is one square of a fixed size, whose tokens all see each other."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from PIL.Image import Image
from torch import Tensor

from common.models.family import Family
from common.models.prompt import Prompt


class Gemma3(Family):
    def __init__(self, processor: Any, max_pixels: int) -> None:
        super().__init__(processor, max_pixels)
        processor.image_processor.do_pan_and_scan = False

    @property
    def feature_token_id(self) -> int:
        """The processor's `image_token_id` is the mark that opens an image."""
        return int(self.tokenizer.image_token_id)

    def vision_token_ids(self) -> set[int]:
        return {self.tokenizer.boi_token_id, self.feature_token_id, self.tokenizer.eoi_token_id}

    def expand_placeholder(self, image: Image) -> list[int]:
        return self.expand_chat(self.processor.boi_token, [image])

    def expand_chat(self, chat: str, images: Sequence[Image]) -> list[int]:
        """As text, since the line breaks around an image make one token with those beside them."""
        text = chat.replace(self.processor.boi_token, self.processor.full_image_sequence)
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        squares = self.pixel_values([self.pixels(image) for image in images], model.device)
        return list(model.get_image_features(squares).pooler_output)

    def two_way_spans(self, prompt: Prompt) -> list[range]:
        feature, ids = self.feature_token_id, prompt.ids
        runs = (list(run) for _, run in groupby(range(len(ids)), ids.__getitem__))
        return [range(run[0], run[-1] + 1) for run in runs if ids[run[0]] == feature]
