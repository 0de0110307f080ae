"""The form in which a prompt asks for the answer, and what follows from it for a response."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from common.config.schema import PromptConfig
from common.grading.answer import answer_start, read_answer
from common.grading.format import is_well_formatted
from common.grading.open_answer import find_boxes
from common.grading.statements import BOX
from common.grading.tags import without_reasoning

_REASONING = re.compile(r"\b(?!(?:the|final|answer|is|think)\b)[^\W_]", re.IGNORECASE)
_CLOSING_MARKS = "$\\)]*.。 \t\r\n"


class AnswerForm(NamedTuple):
    boxed: bool = False
    """Otherwise it asks for tags."""
    strict: bool = False

    def read(self, response: str, options: Sequence[str]) -> str | None:
        """A strict reading is the usual one, if the last tag or box alone says the same."""
        answer = read_answer(response, options)
        if self.strict and answer != read_answer(self._last(response), options):
            return None
        return answer

    def start(self, response: str, options: Sequence[str]) -> int | None:
        """The offset that SCS cuts before. Resamples could copy an answer in prose too."""
        usual = answer_start(response, options)
        # The usual start is at the first tag or before it, but it passes over an unreadable box.
        if self.strict and self.boxed and (box := BOX.search(without_reasoning(response))):
            return box.start() if usual is None else min(usual, box.start())
        return usual

    def is_kept(self, response: str) -> bool:
        """The `format` term's rule."""
        if not self.boxed:
            return is_well_formatted(response)
        if len(BOX.findall(response)) != 1 or not (box := self._last(response)):
            return False
        reasoning, _, after = response.partition(box)
        return bool(_REASONING.search(reasoning)) and not after.strip(_CLOSING_MARKS)

    def _last(self, response: str) -> str:
        prose = without_reasoning(response)
        if self.boxed:
            boxes = find_boxes(prose)
            return prose[boxes[-1].start : boxes[-1].end] if boxes else ""
        _, tag, content = prose.rpartition("</answer>")[0].rpartition("<answer>")
        return tag + content if tag else ""


def form_for(wording: PromptConfig, options: Sequence[str]) -> AnswerForm:
    """An instruction that names no form gets the tags."""
    asked = wording.instruction_for(options)
    return AnswerForm(r"\boxed" in asked and "<answer>" not in asked, wording.strict)
