"""A model with no family of its own. All that is known of it comes from its processor."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from PIL import Image
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from common.models.family import Family

# Large images may be cut into tiles, which have marks of their own.
SAMPLE_SIZES = (64, 64), (1400, 1400), (2000, 500)


class AnyModel(Family):
    """It has only the general path."""

    @staticmethod
    def for_config(settings: Any) -> type["AnyModel"]:
        if settings.is_encoder_decoder:
            raise ValueError(f"A {settings.model_type} model is an encoder with a decoder.")
        for family in AnyModel, AnyLanguageModel:
            auto = family.model_class
            if type(settings) in auto._model_mapping or auto.__name__ in _own_classes(settings):
                return family
        raise ValueError(
            f"transformers runs a {settings.model_type} model neither with "
            f"{AutoModelForImageTextToText.__name__} nor with {AutoModelForCausalLM.__name__}."
        )

    @property
    def sees_images(self) -> bool:
        return hasattr(self.processor, "image_processor")

    def vision_token_ids(self) -> set[int]:
        return self._placeholders if self.sees_images else set()

    def expand_placeholder(self, image: Image.Image) -> list[int]:
        raise NotImplementedError("Only the processor knows how this model's prompts expand.")

    def encode(self, model: Any, images: Sequence[Image.Image]) -> list[Tensor]:
        raise NotImplementedError("Only its own forward pass knows how this model sees images.")

    @cached_property
    def _placeholders(self) -> set[int]:
        """Those that the processor lists, and the control tokens that an image brings with it."""
        processor = self.processor
        listed = {
            *processor.image_token_ids,
            *processor.video_token_ids,
            *processor.audio_token_ids,
        }
        bare, with_image = (
            self.render([{"role": "user", "content": self.user_turn("?", images)}], {})
            for images in (0, 1)
        )
        brought = set(self.tokenizer.encode(with_image, add_special_tokens=False))
        bare_ids = self.tokenizer.encode(bare, add_special_tokens=False)
        for size in SAMPLE_SIZES:
            inputs = self.model_inputs(with_image, [Image.new("RGB", size, "grey")])
            if inputs["input_ids"].size(1) <= len(bare_ids):
                raise ValueError("its chat template gives an image no place in the prompt.")
            brought.update(inputs["input_ids"][0].tolist())
        added = self.tokenizer.added_tokens_decoder
        # Some tokenizers count a run of line breaks among their added tokens.
        marks = {n for n in brought & added.keys() if added[n].content.strip()}
        marks -= set(bare_ids)
        return (listed | marks) - {None, self.tokenizer.unk_token_id}


class AnyLanguageModel(AnyModel):
    model_class = AutoModelForCausalLM
    processor_class = AutoTokenizer

    def user_turn(self, text: str, images: int) -> object:
        return text


def _own_classes(settings: Any) -> Mapping[str, str]:
    return getattr(settings, "auto_map", None) or {}
