"""SmolVLM2: Idefics3's model, with a processor that lists fewer of its tokens."""

import re

from common.models.idefics3 import Idefics3

TILE_MARK = re.compile(r"<row_\d+_col_\d+>")


class SmolVLM(Idefics3):
    def vision_token_ids(self) -> set[int]:
        processor = self.processor
        marks = (
            processor.image_token,
            processor.fake_image_token,
            processor.global_image_token,
            processor.video_token,
        )
        added = self.tokenizer.get_added_vocab()
        return {n for token, n in added.items() if token in marks or TILE_MARK.fullmatch(token)}
