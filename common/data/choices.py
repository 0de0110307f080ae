"""A question's options and its gold answer, as sources write them."""

import re
from string import ascii_uppercase as LETTERS


def parse_options(options: object) -> tuple[str, ...]:
    if not isinstance(options, list) or not all(
        type(text) in (str, int, float) for text in options
    ):
        raise ValueError('the options must be a list of texts, such as ["3", "4"]')
    if not 2 <= len(options) <= len(LETTERS):
        raise ValueError(f"a question needs 2 to {len(LETTERS)} options, not {len(options)}")
    texts = [str(text) for text in options]
    labelled = [
        re.fullmatch(rf"\(?{letter}[.):]\s+(\S.*)", text, re.DOTALL)
        for letter, text in zip(LETTERS, texts, strict=False)
    ]
    # Only letters that run through all the options are labels. "A. Lincoln" alone is a name.
    return tuple(match[1] for match in labelled if match) if all(labelled) else tuple(texts)


def parse_gold(gold: object, options: tuple[str, ...]) -> str:
    """The letter for a gold answer that is written as `B`, `b`, `(B)` or the option's text."""
    letters = list(LETTERS[: len(options)])
    if not isinstance(gold, str):
        raise ValueError(
            f"the gold answer {gold!r} is not text, and a number could count from 0 or from 1. "
            "Give the option's letter"
        )
    if gold.strip() in letters:
        return gold.strip()
    named = {letters[i] for i, text in enumerate(options) if text.strip() == gold.strip()}
    named |= {gold.strip().strip("().").upper()} & set(letters)
    if len(named) > 1:
        raise ValueError(
            f"the gold answer {gold!r} could be {' or '.join(sorted(named))}. Give its capital"
        )
    if not named:
        raise ValueError(
            f"the gold answer {gold!r} is neither a letter from A to {letters[-1]} "
            "nor an option's text"
        )
    return named.pop()
