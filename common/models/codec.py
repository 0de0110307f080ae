"""Turns questions and text into a model's token ids, and back. It needs no weights."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from PIL.Image import Image

from common.config.schema import PromptConfig
from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.prefetch import Prefetcher
from common.data.question import Question, render_question
from common.errors import UserError
from common.models.answer_form import form_for
from common.models.prompt import Prompt, TokenIds

if TYPE_CHECKING:
    # It imports torch, which task=score and a refused dataset must not wait for.
    from common.models.family import Family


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
        expansions = map(self.family.expand_placeholder, images)
        ids: list[int] = []
        for token in self.chat_ids(text, len(images)):
            ids += next(expansions) if token == self.family.image_token_id else [token]
        return Prompt(
            text, tuple(ids), tuple(images), form=form_for(self.wording, question.options)
        )

    def chat_ids(self, text: str, images: int) -> TokenIds:
        """The chat up to the model's turn, with a single placeholder for each image."""
        content = self.family.user_turn(text, images)
        chat = self.family.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
        )
        return self.encode(chat)

    def encode(self, text: str) -> TokenIds:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def decode(self, ids: Sequence[int]) -> str:
        """Only a closing stop token is left out, so that rewards see any other control token."""
        shown = ids[:-1] if ids and ids[-1] in self.stop_ids else ids
        return str(self.tokenizer.decode(list(shown), clean_up_tokenization_spaces=False))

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
