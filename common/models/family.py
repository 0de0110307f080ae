"""What the rest of the project needs to know about a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from common.models.prompt import Prompt


class Family(ABC):
    def __init__(self, processor: Any, max_pixels: int) -> None:
        """Adjusts the processor in place, so that a saved model carries these settings."""
        self.processor = processor
        self.max_pixels = max_pixels
        self.image_token_id: int = processor.image_token_id

    @abstractmethod
    def vision_token_ids(self) -> set[int]:
        """The tokens that stand for images or frame them, which a response must not hold."""

    @abstractmethod
    def expand_placeholder(self, image: Image) -> list[int]:
        """The tokens that the processor puts in place of this image's placeholder."""

    @abstractmethod
    def vision_modules(self, model: Any) -> list[nn.Module]:
        """Everything between the pixels and the language model."""

    @abstractmethod
    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        """For each image, its embeddings: [tokens, width]."""

    def positions(self, model: Any, prompt: Prompt) -> Tensor:
        """Rotary positions, shaped as the language model takes a batch of one: [..., 1, tokens]."""
        return torch.arange(len(prompt.ids))[None]
