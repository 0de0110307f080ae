"""Turns questions and text into a model's token ids, and back. It needs no weights."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PIL.Image import Image

from common.config.schema import ModelPath, PromptConfig
from common.data.images import IMAGE_ERRORS, ImageSource, load_image
from common.data.prefetch import Prefetcher
from common.data.question import Question, render_question
from common.errors import UserError
from common.grading.tags import TAGS
from common.models.answer_form import form_for
from common.models.chat import ChatTemplate, opening_of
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


def turns_of(question: Question, wording: PromptConfig) -> tuple[str, str | None]:
    """The user's and the system's."""
    text = render_question(question, wording.instruction_for(question.options))
    own = question.system if wording.row_system else None
    return text, own or wording.system


def load_images(
    question_id: str, sources: Iterable[ImageSource], load: Callable[[ImageSource], Image]
) -> list[Image]:
    images = []
    for source in sources:
        try:
            images.append(load(source))
        except IMAGE_ERRORS as error:
            name = source if isinstance(source, Path) else len(images) + 1
            raise UnreadableImage(f"image {name} cannot be read: {error}", question_id) from error
    return images


class Codec:
    def __init__(self, family: "Family", wording: PromptConfig, stop_ids: frozenset[int]) -> None:
        self.family = family
        self.wording = wording
        self.stop_ids = stop_ids
        self.path: ModelPath = "auto"
        """How the model runs. It is "auto" until the probe has decided."""
        self.tokenizer = family.tokenizer
        added = self.tokenizer.added_tokens_decoder
        # A tag is text to us, also where the model has a special token for it.
        self._tag_ids = {number for number, token in added.items() if token.content in TAGS}
        self._control_tokens = [
            token.content for token in added.values() if token.special and token.content not in TAGS
        ]
        self._images = Prefetcher(self._load_image)
        for key in "system", "template_options":
            if fault := self._fault_in(str(getattr(wording, key) or "")):
                raise UserError(f"prompt.{key} {fault}. Give it plain text.")
        self.template = ChatTemplate(family, wording)
        self.template.check()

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
        text, system = turns_of(question, self.wording)
        if fault := self._fault_in(text + (question.rationale or "") + (question.gold or "")):
            raise UnusableQuestion(f"its text {fault}")
        if fault := self._fault_in(system or ""):
            raise UnusableQuestion(f"its system turn {fault}")
        shown = question.images if self.family.sees_images else ()
        images = load_images(question.id, shown, self._images.image)
        chat, form = self.chat(text, len(images), system), form_for(self.wording, question.options)
        ids = self._expanded(chat, images)
        return Prompt(text, ids, tuple(images), form=form, system=system, opening=opening_of(chat))

    def opening(self, question: Question) -> str:
        """That of its prompt, without the cost of reading its images."""
        text, system = turns_of(question, self.wording)
        return opening_of(self.chat(text, len(question.images) * self.family.sees_images, system))

    def chat(self, text: str, images: int, system: str | None = None) -> str:
        """The chat up to the model's turn, with a single placeholder for each image."""
        return self.template.render(text, images, system)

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
        is_closed = ids and ids[-1] in self.stop_ids and ids[-1] not in self._tag_ids
        shown = ids[:-1] if is_closed else ids
        return str(self.tokenizer.decode(list(shown), clean_up_tokenization_spaces=False))

    def _expanded(self, chat: str, images: Sequence[Image]) -> TokenIds:
        if self.path != "general":
            # Until the probe has judged the family, the processor makes up for any error in it.
            with suppress(Exception) if self.path == "auto" else nullcontext():
                return tuple(self.family.expand_chat(chat, images))
        if not images:
            return self.encode(chat)
        try:
            return tuple(self.family.model_inputs(chat, images)["input_ids"][0].tolist())
        except (ValueError, RuntimeError) as error:
            raise UnusableQuestion(f"the model's processor refuses it: {error}") from error

    def _load_image(self, source: ImageSource) -> Image:
        return load_image(source, self.family.max_pixels)

    def _fault_in(self, text: str) -> str | None:
        for token in self._control_tokens:
            if token in text:
                return f"holds {token}, a control token of this model"
        try:
            text.encode()
        except UnicodeEncodeError as error:
            return f"is not valid Unicode: {error}"
        return None
