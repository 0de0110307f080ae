"""Asking a question with each option in each place, which exposes a favoured letter."""

import re
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from common.data.question import Question

# "None of the above" and "Both A and B" would mean something else in another order.
_NAMES_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|either|any)\b.{0,30}\b(?:the|options?|answers?) above\b)"
    r"|\b[A-E]\)?,? (?:and|or|nor|&) \(?[A-E]\b|以上(?:都|均|答案|选项)"
)


def rotations(question: Question) -> list[Question]:
    """The question itself comes first. In number n, each option has moved n letters on."""
    if not _can_rotate(question):
        return [question]
    options, gold = question.options, LETTERS.index(question.gold or "")
    return [
        replace(
            question, options=options[-n:] + options[:-n], gold=LETTERS[(gold + n) % len(options)]
        )
        for n in range(len(options))
    ]


def _can_rotate(question: Question) -> bool:
    # Options that are only their own letters stand for ones in the picture, which stay in place.
    are_labels = all(
        text.strip(" ().").upper() in ("", letter)
        for letter, text in zip(LETTERS, question.options, strict=False)
    )
    return not are_labels and not any(map(_NAMES_OTHERS.search, question.options))
