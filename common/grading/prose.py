"""Deciding which of the things that a text says is its answer."""

import re
from itertools import pairwise

from common.grading.choice import is_hedged, read_choice
from common.grading.notation import simplify
from common.grading.options import Options
from common.grading.statements import Statement, Strength, find_statements, to_statement
from common.grading.unannounced import Answer, find_labels, unannounced_letter, unannounced_text
from common.grading.windows import tokens_at

_CORRECTION = re.compile(
    r"\b(?:wait|actually|mistaken?|misread|error|correction|oops|sorry|second thought"
    r"|double-check\w*|re-?(?:check|consider|examin|calculat|evaluat|visit)\w*|I mean"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not right))\b|\bno,|不对|等等|更正",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"[^.\n]{0,80}[.\n]\s{0,4}(?:(?:but|wait|no|hmm|actually),? ){1,3}"
    r"(?:no[.,!]|I misread|(?:that|this|I)(?:'s| is| was) (?:wrong|incorrect|not right))",
    re.IGNORECASE,
)
_CALLED_FINAL = re.compile(r"(?:(?:the|my|our) )?final ", re.IGNORECASE)


def read_prose(text: str, options: Options) -> Answer | None:
    """The answer that a text without tags states."""
    text = simplify(text)
    return _decide(text, options, find_statements(text, options), is_answer_block=False)


def read_block(content: str, options: Options) -> str | None:
    """The answer that an answer block holds. Its first words need no announcement."""
    text = simplify(content)
    statements = find_statements(text, options)
    if opening := read_choice(tokens_at(text, 0), options):
        statements.insert(0, to_statement(0, opening, Strength.ANNOUNCED_LETTER))
    answer = _decide(text, options, statements, is_answer_block=True)
    if not answer or is_hedged(answer.letter, tokens_at(text, answer.start), options):
        return None
    # The block is all answer, so any other option that it puts forward is a hedge.
    others = {s.letter for s in statements} | {x.letter for x in find_labels(text, options)}
    is_opening = opening and opening.letter == answer.letter
    return None if is_opening and others - {None, answer.letter} else answer.letter


def _decide(
    text: str, options: Options, statements: list[Statement], *, is_answer_block: bool
) -> Answer | None:
    standing = not_withdrawn(text, statements)
    if standing and is_retracted(text, standing[-1]):
        return None
    strongest = max((statement.strength for statement in standing), default=None)
    letters = {statement.letter for statement in standing if statement.strength == strongest}

    unannounced = unannounced_letter(text, options)
    if unannounced and strongest in (None, Strength.OPTION_TEXT):
        letters = {unannounced.letter}
    if not letters:
        return unannounced_text(text, options, is_answer_block=is_answer_block)
    if len(letters) > 1 or (letter := letters.pop()) is None:
        return None
    if standing and (correction := _CORRECTION.search(text, standing[-1].start + 1)):
        revised = unannounced_text(text[correction.end() :], options, is_answer_block=False)
        if revised and revised.letter != letter:
            return None
    starts = [statement.start for statement in statements if statement.letter == letter]
    if unannounced and unannounced.letter == letter:
        starts.append(unannounced.start)
    return Answer(min(starts), letter)


def is_retracted(text: str, statement: Statement) -> bool:
    return bool(_RETRACTION.match(text, statement.start))


def not_withdrawn(text: str, statements: list[Statement]) -> list[Statement]:
    """Those from the last self-correction or the first "final answer", less replaced refusals."""
    first = next((n for n, one in enumerate(statements) if _CALLED_FINAL.match(text, one.start)), 0)
    for index, (earlier, later) in enumerate(pairwise(statements), start=1):
        between = _CORRECTION.search(text, earlier.start + 1, later.start)
        if between or _CORRECTION.match(text, later.start):
            first = max(first, index)
    standing = statements[first:]
    answers = [one for one in standing if not one.says_not_listed]
    # Among answers that differ a refusal stays, or the plainest would win though it was refused.
    is_replaced = len({one.letter for one in answers}) == 1 and answers[-1] is standing[-1]
    return answers if is_replaced else standing
