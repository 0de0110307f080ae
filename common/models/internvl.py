"""InternVL in its transformers-native form: each image is a few tiles and a thumbnail."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image
from torch import Tensor

from common.models.family import Family


class InternVL(Family):
    def __init__(self, processor: Any, max_pixels: int) -> None:
        super().__init__(processor, max_pixels)
        images = processor.image_processor
        images.crop_to_patches = True
        # The grid follows an image's shape and not its size, so a small one could get twelve.
        images.max_patches = max(1, max_pixels // (images.size.height * images.size.width))

    @classmethod
    def read_config(cls, source: str, trust_remote_code: bool = False) -> Any:
        config = super().read_config(source, trust_remote_code)
        # Converted models say this only of their language model, and the outer default is True.
        # ZeRO-3 and vLLM would believe it, and put the embeddings in place of the head.
        config.tie_word_embeddings = config.text_config.tie_word_embeddings
        return config

    def vision_token_ids(self) -> set[int]:
        video = self.tokenizer.get_vocab().get(self.processor.video_token)
        return {*self.processor.image_token_ids, video} - {None}

    def expand_placeholder(self, image: Image) -> list[int]:
        images = self.processor.image_processor
        tiles = images.get_number_of_image_patches(image.height, image.width)
        text = self.processor.replace_image_token({"num_patches": [tiles]}, 0)
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        processed = [self.pixels(image) for image in images]
        tiles = model.get_image_features(self.pixel_values(processed, model.device)).pooler_output
        counts = [len(pixels["pixel_values"]) for pixels in processed]
        return [of_image.flatten(0, 1) for of_image in tiles.split(counts)]
