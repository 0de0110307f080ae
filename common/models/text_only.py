"""Language models with no vision tower. They are asked each question without its images."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from common.models.attention import ATTENTION_NAME
from common.models.family import Family


class TextOnly(Family):
    model_class = AutoModelForCausalLM
    processor_class = AutoTokenizer
    attention = ATTENTION_NAME

    def vision_token_ids(self) -> set[int]:
        return set()

    def expand_placeholder(self, image: Image) -> list[int]:
        return []

    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        return []

    def user_turn(self, text: str, images: int) -> object:
        return text
