"""What a model is given, and the rules by which it may answer."""

from dataclasses import dataclass, field
from typing import Literal

from PIL.Image import Image

from common.models.answer_form import AnswerForm

TokenIds = tuple[int, ...]
Entropy = Literal["off", "measured", "trained"]


@dataclass(frozen=True, eq=False)
class Prompt:
    """Responses share work when they hold the same `Prompt` object, so it compares by identity."""

    text: str
    """The user's turn, without the chat template."""
    ids: TokenIds
    """The whole chat, with one token for each image feature."""
    images: tuple[Image, ...]
    perturbed: bool = False
    """Its images will not be seen again, so their features are not worth keeping."""
    form: AnswerForm = field(default_factory=AnswerForm)
    """How it asks for the answer, and so how a response to it is read."""
    system: str | None = None
    """The system turn, or None for the chat template's own."""
    opening: str = ""
    """What the chat template has already written of the response, such as `<think>`."""


@dataclass(frozen=True)
class Decoding:
    """The sampler and the trainer both follow these, so that their log-probs are comparable."""

    max_new_tokens: int
    min_new_tokens: int = 0
    temperature: float = 1.0
    greedy: bool = False
    top_p: float = 1.0
    top_k: int = 0
    entropy: Entropy = "off"
    """Whether the trainer gives an entropy beside each log-prob, and whether with a gradient."""

    @property
    def has_nucleus(self) -> bool:
        return self.top_p < 1 or self.top_k > 0
