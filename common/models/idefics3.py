"""SmolVLM and the other Idefics3 models, with each image as one tile."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from common.models.devices import to_device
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

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        """As `get_image_features`, less its search for padding, which makes the host wait."""
        tower = model.model.vision_model
        embeddings = tower.embeddings
        tiles = self.pixel_values([self.pixels(image) for image in images], tower.device)[:, 0]
        patches = embeddings.patch_embedding(tiles.to(tower.dtype)).flatten(2).transpose(1, 2)
        places = to_device(_patch_places(embeddings.num_patches_per_side), tower.device)
        hidden = tower.encoder(inputs_embeds=patches + embeddings.position_embedding(places))
        return list(model.model.connector(tower.post_layernorm(hidden.last_hidden_state)))


def _patch_places(side: int) -> Tensor:
    """Not a plain count: the model finds them by fractions, which round down for some sides."""
    edges = torch.arange(1 / side, 1.0, 1 / side)
    along = torch.bucketize(torch.arange(side) * (1.0 / torch.tensor(side)), edges, right=True)
    return (along[:, None] * side + along).flatten()
