"""Whether an answer is the right one."""

from collections.abc import Sequence
from numbers import Real
from string import ascii_uppercase as LETTERS

from common.errors import UserError
from common.grading.answer import read_answer
from common.grading.equivalence import matches_gold


def is_right(answer: str | None, options: Sequence[str], gold: str) -> bool:
    if answer is None:
        return False
    return answer == gold if options else matches_gold(gold, answer)


def is_correct(response: str, options: Sequence[str], gold: str | float) -> bool:
    """`gold` is the right option's letter, or without options the answer's text or number."""
    if not isinstance(gold, str | Real) or gold != gold:
        raise UserError(f"gold={gold!r} must be a text or a number.")
    if options and gold not in list(LETTERS[: len(options)]):
        raise UserError(f"gold={gold!r} must be the letter of one of the {len(options)} options.")
    return is_right(read_answer(response, options), options, str(gold))
