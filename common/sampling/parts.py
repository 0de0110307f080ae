"""Which of a response's tokens are its reasoning, and which its answer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase as LETTERS

from common.grading.answer import read_answer
from common.grading.open_answer import find_boxes
from common.grading.sentences import sentence_spans
from common.grading.tags import ANSWER_TAG, THINK_TAG
from common.models.answer_form import AnswerForm
from common.models.prompt import TokenIds
from common.sampling.rollout import Response

_CLOSING = re.compile(r"</answer>", re.IGNORECASE)
_LAST_WORD = re.compile(r"[^\s($]+\Z")


@dataclass(frozen=True)
class Parts:
    """Text only locates them. Encoding it again could give other ids than were sampled."""

    response: Response
    options: Sequence[str]
    form: AnswerForm
    text_of: Callable[[Sequence[int]], str]
    """It begins with the prompt's opening, as the response's own text does."""

    @cached_property
    def reasoning(self) -> range:
        """The characters of the first think block, or else all those before the answer."""
        text = self.response.text
        tags = list(THINK_TAG.finditer(text))
        start = tags[0].end() if tags and not tags[0][1] else 0
        closed = next((tag.start() for tag in tags if tag[1]), None)
        end = self.form.start(text, self.options) if closed is None else closed
        if end is not None and end < start:
            return range(end)
        return range(start, len(text) if end is None else end)

    @cached_property
    def sentences(self) -> list[range]:
        """The characters of each sentence of the reasoning."""
        start, stop = self.reasoning.start, self.reasoning.stop
        spans = sentence_spans(self.response.text[start:stop])
        return [range(start + span.start, start + span.stop) for span in spans]

    @cached_property
    def reasoning_tokens(self) -> range:
        if not self.sentences:
            return range(0)
        return self.tokens_of(range(self.sentences[0].start, self.sentences[-1].stop))

    @cached_property
    def answer_tokens(self) -> range:
        """Those that say which answer it is, or none where it cannot be read.

        The tag or the words that announce it are left out: whether the reasoning ends there
        depends on the image, even where the answer does not.
        """
        text, answer, after = self.response.text, self.response.answer, self.reasoning.stop
        if answer is None:
            return range(0)
        stated = max(after, self.form.start(text, self.options) or 0)
        enclosed = self._enclosed(stated)
        where = enclosed or range(stated, len(text))
        spellings = [answer, self.options[LETTERS.index(answer)]] if self.options else [answer]
        either = "|".join(re.escape(one.strip()) for one in spellings if one.strip())
        spelt = re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])")
        if found := spelt.search(text, where.start, where.stop):
            return self.tokens_of(range(*found.span()))
        return self.tokens_of(enclosed) if enclosed else self._deciding_word(stated)

    def tokens_before(self, offset: int) -> int:
        """How many tokens end at this character or before it."""
        return bisect_right(range(1, len(self.response.ids) + 1), offset, key=self._length)

    def tokens_through(self, offset: int) -> int:
        """The fewest tokens that hold all the characters before this one."""
        return bisect_left(range(len(self.response.ids)), offset, key=self._length)

    def tokens_of(self, characters: range) -> range:
        return range(self.tokens_before(characters.start), self.tokens_through(characters.stop))

    def head(self, offset: int) -> tuple[TokenIds, str]:
        """The response up to this character, for other text to follow: as ids, and then as text.

        The text holds at least the last character, which may share a token with what follows.
        """
        ids, text = self.response.ids[: self.tokens_before(offset - 1)], self.response.text
        # A token may end in the middle of a character's bytes.
        while ids and not text.startswith(self.text_of(ids)):
            ids = ids[:-1]
        return ids, text[len(self.text_of(ids)) : offset]

    def _length(self, tokens: int) -> int:
        return len(self.text_of(self.response.ids[:tokens]))

    def _enclosed(self, stated: int) -> range | None:
        """What the answer's tag holds, or else the box that states it. A later one is a copy."""
        text = self.response.text
        if tag := ANSWER_TAG.search(text, self.reasoning.stop):
            start = tag.end()
            end = closing.start() if (closing := _CLOSING.search(text, start)) else len(text)
        elif (boxes := find_boxes(text[stated:])) and boxes[0].start == 0:
            start, end = text.index("{", stated) + 1, stated + boxes[0].end - 1
        else:
            return None
        held = text[start:end]
        return range(end - len(held.lstrip()), start + len(held.rstrip()))

    def _deciding_word(self, stated: int) -> range:
        """For an answer in prose that is spelt otherwise than it is read, such as `(b)`."""
        ids, answer = self.response.ids, self.response.answer
        for end in range(self.tokens_before(stated) + 1, len(ids) + 1):
            text = self.text_of(ids[:end])
            # The statement alone, since the reasoning may end in words that read as the answer.
            if read_answer(text[stated:], self.options) == answer:
                word = _LAST_WORD.search(text, stated)
                return self.tokens_of(range(word.start() if word else len(text) - 1, len(text)))
        return range(0)
