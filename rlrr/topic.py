"""Whether a sentence bears on a question. These rules are what makes RLRR hard to game."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Literal

from common.data.question import Question
from common.grading.sentences import split_sentences
from rlrr.wording import is_number, runs_of, specifics_of, words_of

Fault = Literal["copy", "unrelated", "thin"]

# Cosines of all-MiniLM-L6-v2. Below the first, texts have nothing to do with each other.
UNRELATED = 0.25
RELATED = 0.5
_CALCULATION = re.compile(r"\d.{0,20}(?:[=<>≈≠]|\\approx|\\neq?\b).{0,20}\d")


class Topic:
    def __init__(self, question: Question) -> None:
        options = dict(zip(LETTERS, question.options, strict=False))
        self._asked, self._rationale = question.text, question.rationale or ""
        self._answer = options.get(question.gold or "", question.gold or "")
        prompt = [question.text, *question.options]
        self._prompt_runs = {
            run for text in prompt for length in (1, 2, 3) for run in runs_of(text, length)
        }
        self._options = [specifics_of(text) for text in question.options]
        self.given = specifics_of(question.text).union(*self._options)
        self._known = self.given | specifics_of(self._answer) | specifics_of(self._rationale)
        self.steps = [
            step
            for step in split_sentences(self._rationale)
            if specifics_of(step) and not self._is_copy(step)
        ]
        """The rationale's sentences, less those that need no reasoning to write."""
        self.references = [*self.steps, *split_sentences(question.text), self._answer]

    def faults(
        self, sentences: Sequence[str], patterns: Sequence[str], nearness: Sequence[float]
    ) -> list[Fault | None]:
        """`nearness` is each sentence's best cosine with the references."""
        own = {n: specifics_of(text) for n, text in enumerate(sentences) if not self._is_copy(text)}
        closest = max((nearness[n] for n in own), default=0.0)
        is_on_topic = closest >= UNRELATED and self._is_worked_in([sentences[n] for n in own])
        # What the picture shows is in no text, so words that stand beside known ones count too.
        linked = self._known.union(*(words for words in own.values() if words & self._known))

        def fault(n: int) -> Fault | None:
            if n not in own:
                return "copy"
            if not (is_on_topic and own[n] and (own[n] & linked or nearness[n] >= RELATED)):
                return "unrelated"
            # To observe is to state what is given, so only the other patterns must add to it.
            adds = own[n] - self.given or patterns[n] == "observe"
            return (
                None if len(own[n]) > 1 and (adds or _CALCULATION.search(sentences[n])) else "thin"
            )

        return [fault(n) for n in range(len(sentences))]

    def _is_copy(self, sentence: str) -> bool:
        specifics = specifics_of(sentence)
        if not specifics or specifics - self.given:
            return False
        runs = runs_of(sentence, 3)
        return 2 * sum(run in self._prompt_runs for run in runs) >= len(runs)

    def _is_worked_in(self, sentences: Sequence[str]) -> bool:
        """Whether the sentences reach the right answer, or use most of what is given."""
        said = {word for sentence in sentences for word in words_of(sentence)}
        answer, asked, rationale = map(specifics_of, (self._answer, self._asked, self._rationale))
        if len(self._options) > 1:
            answer -= set.intersection(*self._options)
        if _numbers(self._answer) and all(map(is_number, answer)):
            # Two sums on one subject differ in their numbers alone.
            result, givens, steps = map(_numbers, (self._answer, self._asked, self._rationale))
            # Where there are numbers to work with, the result alone may be a coincidence.
            marks = [givens, steps] if givens else [result, steps]
            uses_both = bool(result & said and (givens - result) & said)
            return uses_both or any(2 * len(words & said) > len(words) for words in marks)
        # An answer such as "True" or "C" leaves only the question's words, and fewer must do.
        share = 1 / 2 if len(self._answer) > 1 and answer else 1 / 4
        marks = [words for words in (answer, asked, rationale) if words]
        return not marks or any(len(words & said) >= share * len(words) for words in marks)


def _numbers(text: str) -> set[str]:
    return set(filter(is_number, words_of(text)))
