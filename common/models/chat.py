"""A model's chat template, with the user's system turn and options."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, TemplateError, meta

from common.config.schema import PromptConfig
from common.errors import UserError

if TYPE_CHECKING:
    from common.models.family import Family

OPTIONS_KEY = "prompt.template_options"
# transformers takes these for itself, and they decide what a prompt is.
RESERVED_OPTIONS = (
    *("messages", "conversation", "conversations", "chat_template", "add_generation_prompt"),
    *("continue_final_message", "tokenize", "return_dict", "return_tensors"),
    "return_assistant_tokens_mask",
)
DATE_OPTIONS = ("date_string", "current_date")
# A template that is given the wrong shape may print it as Python does, with no real line break.
_SAMPLE_SYSTEM, _SAMPLE_QUESTION = "Be brief.\nBe right.", "What is it?\nName it."
_OPEN_BLOCK = re.compile(r"<think>\s*\Z")
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*(?:end)?generation\s*[-+]?%\}")
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


class TemplateRefusal(UserError):
    """The chat template raised an error."""


def opening_of(chat: str) -> str:
    """A think block that the template has opened. One that it has closed too is no part of it."""
    return opened[0] if (opened := _OPEN_BLOCK.search(chat)) else ""


class ChatTemplate:
    def __init__(self, family: "Family", wording: PromptConfig) -> None:
        self._family, self._wording = family, wording
        source = getattr(family.processor, "chat_template", None)
        self._source: str = (source.get("default") if isinstance(source, dict) else source) or ""
        # A prompt is rendered again for vLLM and the general path, and midnight may come between.
        self._now = datetime.now()

    def render(self, text: str, images: int, system: str | None, **changes: object) -> str:
        """`changes` take the place of the user's options."""
        content = None if system is None else _content(system, self._takes_system_in_parts)
        return self._render(text, images, content, **changes)

    def check(self) -> None:
        """Refuses the settings that this template cannot serve."""
        for name, value in self._wording.template_options.items():
            if name in RESERVED_OPTIONS:
                raise UserError(
                    f"{OPTIONS_KEY}.{name} cannot be set, since it is no option of a template but "
                    "decides how transformers applies one. Leave it out."
                )
            # Templates test it with `is false`, which 0 and "no" are not.
            if name == "enable_thinking" and not isinstance(value, bool):
                raise UserError(f"{OPTIONS_KEY}.{name}={value} must be true, false or null.")
        # A plan's stand-in for a processor has none.
        if not self._source:
            return
        if _SAMPLE_QUESTION not in self._render(_SAMPLE_QUESTION, 0, None):
            raise UserError(
                "The model's chat template does not write the question as it is given. "
                "Check model.name, and that its template is the one that it was published with."
            )
        if self._wording.system is not None or self._wording.row_system:
            self.render(_SAMPLE_QUESTION, 0, _SAMPLE_SYSTEM)

    def oddities(self) -> Iterator[str]:
        """What a user should know before the model is asked."""
        for name in sorted(self._wording.template_options.keys() - self._options.keys()):
            yield f"{OPTIONS_KEY}.{name} has no effect, since the chat template never reads it."
        if self._skips_thinking({}):
            switches = sorted(name for name in self._variables if "think" in name)
            switch = next((n for n in switches if not self._skips_thinking({n: True})), None)
            way_out = f"{_override(switch)}=true turns thinking on." if switch else ""
            yield (
                "The chat template writes an empty think block before each response, which tells "
                f"the model not to reason. {way_out or 'No option was found that changes this.'}"
            )
        later = self._dated(self._now + timedelta(days=400))
        if later and self._sample({}) != self._sample(later):
            option = next((name for name in DATE_OPTIONS if name in self._variables), None)
            yield (
                "The chat template writes today's date into the prompt, so a job that is resumed "
                "or repeated on another day gets other prompts."
                + (f" {_override(option)}=DATE fixes the date." if option else "")
            )

    @cached_property
    def _variables(self) -> set[str]:
        # That tag is transformers' own, and only marks the assistant's turns.
        source = _GENERATION_TAG.sub("", self._source)
        parser = Environment(extensions=["jinja2.ext.loopcontrols"])
        return meta.find_undeclared_variables(parser.parse(source))

    @cached_property
    def _options(self) -> dict[str, Any]:
        """A processor would take any other for a setting of its own, and warn at every prompt."""
        given = self._wording.template_options
        read = {name: value for name, value in given.items() if name in self._variables}
        return read | self._dated(self._now)

    def _dated(self, now: datetime) -> dict[str, str]:
        """The option that stops the template's clock, if it has one."""
        source = _CLOCK.sub(lambda call: repr(now.strftime(call[2])), self._source)
        return {} if source == self._source else {"chat_template": source}

    @cached_property
    def _takes_system_in_parts(self) -> bool:
        """Found by trying, since a template may want another shape than for the user's turn."""
        usual = not isinstance(self._family.user_turn("", 0), str)
        image_counts = (0, 1) if self._family.sees_images else (0,)
        faults = []
        for in_parts in usual, not usual:
            content = _content(_SAMPLE_SYSTEM, in_parts)
            try:
                chats = [self._render(_SAMPLE_QUESTION, count, content) for count in image_counts]
            except TemplateRefusal as refusal:
                faults.append(f"refuses a system turn ({refusal.__cause__})")
                continue
            if all(_SAMPLE_SYSTEM in chat and _SAMPLE_QUESTION in chat for chat in chats):
                return in_parts
            faults.append("drops a system turn")
        key = "prompt.row_system=true" if self._wording.row_system else "prompt.system"
        raise UserError(
            f"{key} cannot be used with this model, whose chat template {faults[0]}. "
            "Leave it out, and put the words into prompt.instruction or the questions."
        )

    def _skips_thinking(self, changes: Mapping[str, Any]) -> bool:
        with suppress(TemplateRefusal):
            return self._sample(changes).rstrip().endswith("</think>")
        return True

    def _sample(self, changes: Mapping[str, Any]) -> str:
        return self.render(_SAMPLE_QUESTION, 0, self._wording.system, **changes)

    def _render(self, text: str, images: int, system: object, **changes: object) -> str:
        turns = [] if system is None else [{"role": "system", "content": system}]
        turns.append({"role": "user", "content": self._family.user_turn(text, images)})
        try:
            return self._family.render(turns, self._options | changes)
        # A template is a small program, and fails as Python does on a value of the wrong type.
        except (TemplateError, TypeError, ValueError) as error:
            options = self._wording.template_options
            suspect = f"{OPTIONS_KEY}={options}" if options else "model.name"
            raise TemplateRefusal(
                f"The model's chat template refuses the prompt ({error}). Check {suspect}."
            ) from error


def _content(text: str, in_parts: bool) -> object:
    return [{"type": "text", "text": text}] if in_parts else text


def _override(option: str) -> str:
    """As it is typed. conf/prompt/ lists only the commonest option."""
    return f"{'+' * (option != 'enable_thinking')}{OPTIONS_KEY}.{option}"
