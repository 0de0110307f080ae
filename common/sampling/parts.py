"""Which of a response's tokens are its reasoning, and which its answer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase as LETTERS

from common.grading.answer import read_answer
from common.grading.sentences import sentence_spans
from common.grading.tags import ANSWER_TAG, THINK_TAG
from common.models.answer_form import AnswerForm
from common.models.prompt import TokenIds
from common.sampling.rollout import Response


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
        if tag := ANSWER_TAG.search(text, after):
            stated = tag.end()
        spellings = [answer, self.options[LETTERS.index(answer)]] if self.options else [answer]
        either = "|".join(re.escape(one.strip()) for one in spellings if one.strip())
        if found := re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])").search(text, stated):
            return self.tokens_of(range(*found.span()))
        return self._deciding_token(stated)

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

    def _deciding_token(self, stated: int) -> range:
        """For an answer that is spelt otherwise than it is read, such as `(b)`."""
        ids = self.response.ids
        for end in range(self.tokens_before(stated) + 1, len(ids) + 1):
            if read_answer(self.text_of(ids[:end]), self.options) == self.response.answer:
                return range(end - 1, end)
        return range(0)
