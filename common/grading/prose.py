"""Deciding which of the things that a text says is its answer."""

import re
from itertools import pairwise

from common.grading.notation import simplify
from common.grading.options import Options
from common.grading.statements import Statement, Strength, find_statements
from common.grading.unannounced import Answer, unannounced_letter, unannounced_text

_CORRECTION = re.compile(
    r"\b(?:wait|actually|mistaken?|correction|oops|sorry|reconsider\w*|second thought"
    r"|re-?(?:check|examin|calculat|evaluat)\w*|(?:that|this)(?:'s| is| was) "
    r"(?:wrong|incorrect|not right))\b|\bno,|不对|等等|更正",
    re.IGNORECASE,
)


def read_prose(text: str, options: Options, *, is_announced: bool = False) -> Answer | None:
    """The text's answer. `is_announced` says that one is expected at its very beginning."""
    text = simplify(text)
    if is_announced:
        text = f"Answer: {text}"
    statements = find_statements(text, options)
    standing = _not_withdrawn(text, statements)
    strongest = max((statement.strength for statement in standing), default=None)
    letters = {statement.letter for statement in standing if statement.strength == strongest}

    unannounced = unannounced_letter(text, options)
    if unannounced and (strongest is None or strongest is Strength.OPTION_TEXT):
        letters = {unannounced.letter}
    if not letters:
        return unannounced_text(text, options)
    if len(letters) > 1 or (letter := letters.pop()) is None:
        return None
    starts = [statement.start for statement in statements if statement.letter == letter]
    if unannounced and unannounced.letter == letter:
        starts.append(unannounced.start)
    return Answer(min(starts), letter)


def _not_withdrawn(text: str, statements: list[Statement]) -> list[Statement]:
    """The statements that follow the last self-correction."""
    first = 0
    for index, (earlier, later) in enumerate(pairwise(statements), start=1):
        if _CORRECTION.search(text, earlier.start, later.start):
            first = index
    return statements[first:]
