"""A multiple-choice question, whatever its source."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS

from common.data.images import ImageSource


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    options: tuple[str, ...]
    gold: str | None
    """The right option's letter. Only responses given to `task=score` may lack one."""
    images: tuple[ImageSource, ...] = ()
    rationale: str | None = None
    columns: Mapping[str, object] = field(default_factory=dict)
    """The source's other fields, for users' reward functions."""


@dataclass(frozen=True)
class Skipped:
    id: str
    reason: str


def render_question(question: Question, instruction: str) -> str:
    options = [f"{letter}. {text}" for letter, text in zip(LETTERS, question.options, strict=False)]
    return "\n".join(line for line in [question.text, *options, instruction] if line)


def parse_options(options: object) -> tuple[str, ...]:
    if not isinstance(options, list) or not all(
        type(text) in (str, int, float) for text in options
    ):
        raise ValueError('the options must be a list of texts, such as ["3", "4"]')
    if not 2 <= len(options) <= len(LETTERS):
        raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(options)}")
    return tuple(str(text) for text in options)


def parse_gold(gold: object, options: tuple[str, ...]) -> str:
    """The letter for a gold answer that is written as `B`, `b`, `(B)` or the option's text."""
    letters = list(LETTERS[: len(options)])
    if not isinstance(gold, str):
        raise ValueError(
            f"the gold answer {gold!r} is not text, and a number could count from 0 or from 1. "
            "Give the option's letter"
        )
    if (letter := gold.strip().strip("().").upper()) in letters:
        return letter
    named = [letters[i] for i, text in enumerate(options) if text.strip() == gold.strip()]
    if len(named) != 1:
        raise ValueError(
            f"the gold answer {gold!r} is neither a letter from A to {letters[-1]} "
            "nor the text of exactly one option"
        )
    return named[0]
