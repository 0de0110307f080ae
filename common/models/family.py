"""What the rest of the project needs to know about a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
from PIL.Image import Image
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from common.errors import UserError
from common.models.attention import ATTENTION_NAME
from common.models.devices import to_device
from common.models.pixels import PixelCache, Pixels
from common.models.prompt import Prompt
from common.models.vision import vision_weights


class Family(ABC):
    model_class: ClassVar[Any] = AutoModelForImageTextToText
    processor_class: ClassVar[Any] = AutoProcessor
    attention: ClassVar[object] = {"text_config": ATTENTION_NAME}

    def __init__(self, processor: Any, max_pixels: int) -> None:
        """Adjusts the processor in place, so that a saved model and vLLM get these settings."""
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self.max_pixels = max_pixels
        self.image_token_id: int | None = None
        # A text model may have the tokenizer of a larger one that sees, as Gemma 3's smallest has.
        if processor is not self.tokenizer:
            self.image_token_id = getattr(processor, "image_token_id", None)
        self.pixels = PixelCache(self.process)

    @property
    def sees_images(self) -> bool:
        return self.image_token_id is not None

    @property
    def feature_token_id(self) -> int | None:
        """The token whose places take an image's embeddings, if that is not its placeholder."""
        return self.image_token_id

    @abstractmethod
    def vision_token_ids(self) -> set[int]:
        """The tokens that stand for images or frame them, which a response must not hold."""

    @abstractmethod
    def expand_placeholder(self, image: Image) -> list[int]:
        """The tokens that the processor puts in place of this image's placeholder."""

    def expand_chat(self, chat: str, images: Sequence[Image]) -> list[int]:
        """A prompt's ids on the shared path, from its text with a placeholder for each image."""
        expansions = map(self.expand_placeholder, images)
        ids: list[int] = []
        for token in self.tokenizer.encode(chat, add_special_tokens=False):
            ids += next(expansions) if token == self.image_token_id else [token]
        return ids

    def vision_modules(self, model: Any) -> list[nn.Module]:
        """Everything between the pixels and the language model."""
        seeing, parts = set(vision_weights(model)), model.base_model.children()
        return [part for part in parts if (own := set(part.parameters())) and own <= seeing]

    @abstractmethod
    def encode(self, model: Any, images: Sequence[Image]) -> list[Tensor]:
        """For each image, its embeddings: [tokens, width]. Any wider go to `decoder_inputs`."""

    def decoder_inputs(self, model: Any, embeddings: Tensor) -> dict[str, object]:
        """The language model's arguments for a row of embeddings [1, tokens, width].

        Where the row has images, it is as wide as `encode` makes them, and text is zero beyond the
        model's own width.
        """
        return {"inputs_embeds": embeddings}

    def two_way_spans(self, prompt: Prompt) -> Sequence[range]:
        """The runs of tokens within which each also sees those that come after it."""
        return ()

    def process(self, image: Image) -> Pixels:
        """The image processor's tensors. `pixels` gives them with less waiting."""
        processed: Pixels = self.processor.image_processor([image], return_tensors="pt")
        return processed

    def pixel_values(self, processed: Sequence[Pixels], device: torch.device) -> Tensor:
        return torch.cat([to_device(pixels["pixel_values"], device) for pixels in processed])

    def speed_up(self, model: Any, fused: bool) -> None:  # noqa: B027
        """Changes how the model computes a pack, and not what. `fused` allows compiled kernels."""

    @classmethod
    def read_config(cls, source: str, trust_remote_code: bool = False) -> Any:
        """It needs no processor, so a plan can call it."""
        settings = AutoConfig.from_pretrained(source, trust_remote_code=trust_remote_code)
        parts = settings, settings.get_text_config(decoder=True)
        if any(getattr(part, "quantization_config", None) for part in parts):
            raise UserError(
                f"The model {source} is quantised (its config.json has a quantization_config), "
                "which is not supported. Set model.name to the model that it was made from."
            )
        return settings

    def load_config(self, source: str, trust_remote_code: bool = False) -> Any:
        return self.read_config(source, trust_remote_code)

    def render(self, turns: Sequence[Mapping[str, object]], options: Mapping[str, Any]) -> str:
        """The chat template's text, up to where the model begins to write."""
        chat: str = self.processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=False, **options
        )
        return chat if chat.startswith(self._first_token) else self._first_token + chat

    @cached_property
    def _first_token(self) -> str:
        """A processor lets its tokenizer begin a chat whose template has not done so."""
        tokenizer = self.tokenizer
        is_added = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]
        return str(tokenizer.bos_token) if is_added and self.processor is not tokenizer else ""

    def model_inputs(self, chat: str, images: Sequence[Image]) -> Pixels:
        """What the general path gives the model for one prompt."""
        inputs: Pixels = self.processor(
            text=[chat], images=[list(images)], add_special_tokens=False, return_tensors="pt"
        )
        return inputs

    def user_turn(self, text: str, images: int) -> object:
        return [{"type": "image"}] * images + [{"type": "text", "text": text}]

    def positions(self, model: Any, prompt: Prompt) -> Tensor:
        """Rotary positions, shaped as the language model takes a batch of one: [..., 1, tokens]."""
        return torch.arange(len(prompt.ids))[None]
