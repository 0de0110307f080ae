"""A model that another trainer owns. It is sampled from as it is, and left as it was."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers.integrations import deepspeed

from common.config.schema import PromptConfig
from common.models.any_model import AnyLanguageModel, AnyModel
from common.models.codec import Codec
from common.models.general import GeneralPolicy
from common.models.head import Head
from common.models.pixels import Pixels
from common.models.prompt import Prompt

Chat = Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class ChatPrompt(Prompt):
    turns: Chat = ()
    """As the other trainer wrote them. `images` take the place of theirs."""
    first_sample: int = 0
    """How many of its group's responses went to the processes before this one."""


class BorrowedCodec(Codec):
    def __init__(
        self, processor: Any, stop_ids: Sequence[int], template_options: Mapping[str, Any]
    ) -> None:
        kind = AnyModel if hasattr(processor, "tokenizer") else AnyLanguageModel
        # The other trainer words the prompts, and its processor sizes the images.
        super().__init__(kind(processor, max_pixels=0), PromptConfig(""), frozenset(stop_ids))
        self.path = "general"
        self._template = {"add_generation_prompt": True, **template_options}

    def model_inputs(self, prompt: Prompt) -> Pixels:
        assert isinstance(prompt, ChatPrompt)
        return self.inputs_of(prompt.turns, prompt.images)

    def inputs_of(self, turns: Chat | str, images: Sequence[Image.Image]) -> Pixels:
        """A text is no chat, and goes to the model as it is."""
        processor = self.family.processor
        inputs: Pixels = (
            processor(text=[turns], return_tensors="pt")
            if isinstance(turns, str)
            else processor.apply_chat_template(
                [self._showing(turns, iter(images))],
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                **self._template,
            )
        )
        return inputs

    def without_control_tokens(self, text: str) -> str:
        for token in self._control_tokens:
            text = text.replace(token, "\n")
        return text

    def images_in(self, turns: Chat) -> tuple[Image.Image, ...]:
        parts = (part for turn in turns for part in parts_of(turn))
        return tuple(self._in_rgb(part["image"]) for part in parts if part["type"] == "image")

    def _in_rgb(self, image: object) -> Image.Image:
        """In the processor's own way, so that noise is all that a resample sees changed."""
        if isinstance(image, Image.Image) and image.mode == "RGB":
            return image
        reader = self.family.processor.image_processor
        channels = reader.process_image(reader.fetch_images(image), do_convert_rgb=True)
        return Image.fromarray(np.moveaxis(np.asarray(channels), 0, -1))

    def _showing(self, turns: Chat, images: Iterator[Image.Image]) -> Chat:
        if not self.family.sees_images:
            return turns

        def shown(part: Mapping[str, Any]) -> Mapping[str, Any]:
            return {**part, "image": next(images)} if part["type"] == "image" else part

        return [{**turn, "content": [*map(shown, parts_of(turn))]} for turn in turns]


def parts_of(turn: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    content = turn.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class _OwnLogits(Head):
    def _logits(self, hidden_NW: Tensor) -> Tensor:
        return hidden_NW.clone()


class BorrowedPolicy(GeneralPolicy):
    """It takes the model's own logits, since a trainer may have wrapped or adapted any layer."""

    def __init__(self, model: Any, codec: Codec) -> None:
        super().__init__(model, codec, str(model.dtype).removeprefix("torch."), None)
        self.head = _OwnLogits(model.get_output_embeddings(), self.banned_ids, codec.stop_ids)

    def autocast(self, keep_casts: bool = False) -> torch.autocast:
        """Mixed precision is the owner's choice, which it has built into the forward pass."""
        return torch.autocast("cpu", enabled=False)

    def run(self, inputs: dict[str, Any]) -> Any:
        return self.model(**inputs)


@contextmanager
def borrowing(model: Any) -> Iterator[None]:
    """Inside, it is in evaluation mode, where transformers caches and recomputes no layer."""
    # Qwen's models remember the last prompts' positions, and a later pass may read them.
    before = [
        (module, {key: vars(module)[key] for key in {"training", "rope_deltas"} & {*vars(module)}})
        for module in model.modules()
    ]
    model.eval()
    try:
        yield
    finally:
        for module, state in before:
            vars(module).update(state)


@contextmanager
def loading_beside_a_trainer() -> Iterator[None]:
    """Inside, a model is loaded whole under ZeRO-3 or FSDP, and draws none of the run's numbers."""
    with (
        mock.patch.object(deepspeed, "_hf_deepspeed_config_weak_ref", None),
        mock.patch.dict(os.environ, FSDP_CPU_RAM_EFFICIENT_LOADING="false"),
        torch.random.fork_rng(devices=[]),
    ):
        yield
