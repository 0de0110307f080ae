"""Turns questions and text into a model's token ids, and back. It needs no weights."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from PIL.Image import Image

from common.config.schema import ModelPath, PromptConfig
from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.prefetch import Prefetcher
from common.data.question import Question, render_question
from common.errors import UserError
from common.models.answer_form import form_for
from common.models.prompt import Prompt, TokenIds

if TYPE_CHECKING:
    # It imports torch, which task=score and a refused dataset must not wait for.
    from common.models.family import Family
    from common.models.pixels import Pixels


class UnusableQuestion(UserError, ValueError):
    """The model cannot be asked this question."""


class UnreadableImage(UnusableQuestion):
    """The one fault that can arise after the questions have been tried."""

    def __init__(self, reason: str, question_id: str = "") -> None:
        super().__init__(reason)
        self.question_id = question_id


class Codec:
    def __init__(self, family: "Family", wording: PromptConfig, stop_ids: frozenset[int]) -> None:
        self.family = family
        self.wording = wording
        self.stop_ids = stop_ids
        self.path: ModelPath = "auto"
        """How the model runs. It is "auto" until the probe has decided."""
        self.tokenizer = family.tokenizer
        self._control_tokens = [
            token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._images = Prefetcher(self._load_image)

    def reading_ahead(
        self, batches: Iterable[Sequence[Question]]
    ) -> AbstractContextManager[Iterable[Sequence[Question]]]:
        """The same batches. While one is in use, the next one's images are loaded for `prompt`."""
        return self._images.ahead(batches) if self.family.sees_images else nullcontext(batches)

    def prefetch(self, prompts: Iterable[Prompt]) -> None:
        """Has their images processed while a GPU works. The general path does that itself."""
        if self.path != "general":
            self.family.pixels.prefetch(image for prompt in prompts for image in prompt.images)

    def prompt(self, question: Question) -> Prompt:
        text = render_question(question, self.wording.instruction_for(question.options))
        self._check_is_plain(text + (question.rationale or "") + (question.gold or ""))
        images = []
        for source in question.images if self.family.sees_images else ():
            try:
                images.append(self._images.image(source))
            except IMAGE_ERRORS as error:
                name = source if isinstance(source, Path) else len(images) + 1
                reason = f"image {name} cannot be read: {error}"
                raise UnreadableImage(reason, question.id) from error
        ids = self._expanded(self.chat(text, len(images)), images)
        return Prompt(text, ids, tuple(images), form=form_for(self.wording, question.options))

    def chat(self, text: str, images: int, system: str | None = None) -> str:
        """The chat up to the model's turn, with a single placeholder for each image."""
        turns = [{"role": "user", "content": self.family.user_turn(text, images)}]
        return self.family.render(turns, {})

    def chat_ids(self, text: str, images: int, system: str | None = None) -> TokenIds:
        return self.encode(self.chat(text, images, system))

    def model_inputs(self, prompt: Prompt) -> "Pixels":
        """All that the model's own processor makes of a prompt with images."""
        chat = self.chat(prompt.text, len(prompt.images), prompt.system)
        return self.family.model_inputs(chat, prompt.images)

    def encode(self, text: str) -> TokenIds:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def decode(self, ids: Sequence[int]) -> str:
        """Only a closing stop token is left out, so that rewards see any other control token."""
        shown = ids[:-1] if ids and ids[-1] in self.stop_ids else ids
        return str(self.tokenizer.decode(list(shown), clean_up_tokenization_spaces=False))

    def _expanded(self, chat: str, images: Sequence[Image]) -> TokenIds:
        if images and self.path == "general":
            try:
                return tuple(self.family.model_inputs(chat, images)["input_ids"][0].tolist())
            except (ValueError, RuntimeError) as error:
                raise UnusableQuestion(f"the model's processor refuses it: {error}") from error
        expansions = map(self.family.expand_placeholder, images)
        ids: list[int] = []
        for token in self.encode(chat):
            ids += next(expansions) if token == self.family.image_token_id else [token]
        return tuple(ids)

    def _load_image(self, source: ImageSource) -> Image:
        return load_image(source, self.family.max_pixels)

    def _check_is_plain(self, text: str) -> None:
        for token in self._control_tokens:
            if token in text:
                raise UnusableQuestion(f"its text holds {token}, a control token of this model")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise UnusableQuestion(f"its text is not valid Unicode: {error}") from None
