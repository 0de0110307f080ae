"""What a response states where the question has no options."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from common.grading.expression import bare_answer, to_latex
from common.grading.notation import simplify
from common.grading.prose import is_retracted, not_withdrawn
from common.grading.statements import BOX, Statement, Strength, braced, is_asserted
from common.grading.unannounced import Answer
from common.grading.units import split_unit
from common.grading.windows import WINDOW_CHARS, find_cues, first_visible, window_at

_ANNOUNCEMENT = re.compile(
    r"(?:\b(?:the|my|our) )?(?:(?:final|correct) )?\banswer\b[* ]{0,3}"
    r"(?::|(?:is|would be|should be|must be)\b"
    r"(?! (?:indeed )?(?:correct|consistent with|reasonable|confirmed|verified)\b):?)"
    r"(?:\*\*(?=\s))?|答案[* ]{0,3}[是为:]:?",
    re.IGNORECASE,
)
_SENTENCE = re.compile(
    r"\$\$[^$]*\$\$|\\\[.*?\\\]|[^\n]*?(?=\.(?:\s|\Z)|\n|,? (?:because|since|which)\b|\Z)",
    re.DOTALL,
)
_ALTERNATIVE = re.compile(r"[\s$*,]{0,5}(?:\\[)\]])?\s{0,2}or\b")
_JOINER = re.compile(r"(?:[\s$*,和或]|\\[()\[\] ]|\\q?quad|\\text\{ ?(?:and|or) ?\}|and|or)++")
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3,}")
_PLACEHOLDERS = ("", "ANSWER", "$ANSWER", "$LETTER")


class Box(NamedTuple):
    start: int
    end: int
    content: str


def read_open_prose(text: str) -> Answer | None:
    """The answer that a text without tags states. A box outranks an announcement."""
    text = simplify(text)
    if not (statements := open_statements(text)):
        return _lone_expression(text)
    standing = not_withdrawn(text, statements)
    strongest = max(statement.strength for statement in standing)
    answers = [statement.letter for statement in standing if statement.strength == strongest]
    if is_retracted(text, standing[-1]) or len(set(map(spelling, answers))) > 1:
        return None
    return Answer(statements[0].start, answers[-1]) if answers[-1] else None


def read_open_block(content: str) -> str | None:
    """The answer that an answer block holds, which needs no announcement."""
    if open_statements(simplify(content)):
        return stated.letter if (stated := read_open_prose(content)) else None
    answer = bare_answer(content) if len(content) <= WINDOW_CHARS else ""
    return None if answer in _PLACEHOLDERS else answer


def open_statements(text: str) -> list[Statement]:
    """In order. Each one's `letter` is the answer's text, or None where it hedges."""
    boxes = [
        Statement(start, None if _ALTERNATIVE.match(text, end) else said, Strength.ANNOUNCED_LETTER)
        for start, end, said in find_boxes(text)
    ]
    return sorted([*boxes, *_announcements(text)], key=lambda statement: statement.start)


def spelling(answer: str | None) -> str | None:
    """The reader evaluates nothing, so two statements agree only if they differ in spaces."""
    return answer and answer.replace(" ", "")


def find_boxes(text: str) -> list[Box]:
    """The whole boxes that hold something. Those of a list are one box, such as `2, -7`."""
    boxes: list[Box] = []
    for cue in find_cues(BOX, text):
        argument = braced(window_at(text, cue.end()))
        is_whole = argument.startswith("{") and argument.count("{") == argument.count("}")
        if is_whole and (content := bare_answer(argument[1:-1])) not in _PLACEHOLDERS:
            start, end = cue.start(), first_visible(text, cue.end()) + len(argument)
            gap = text[boxes[-1].end : start] if boxes else ""
            if _JOINER.fullmatch(gap) and re.search("[,和或]|and|or", gap):
                start, _, earlier = boxes.pop()
                content = content if content == earlier else f"{earlier}, {content}"
            boxes.append(Box(start, end, content))
    return boxes


def _announcements(text: str) -> Iterator[Statement]:
    for cue in find_cues(_ANNOUNCEMENT, text):
        sentence = _SENTENCE.match(window_at(text, cue.end()))
        if sentence and is_asserted(text, cue.start()):
            # In "**Answer: 8**", the bold began before the cue.
            is_bold = sentence[0].count("**") == 1
            answer = bare_answer(re.sub(r"\*\*\s*$", "", sentence[0]) if is_bold else sentence[0])
            # Where it holds a box, the box is the statement.
            if answer not in _PLACEHOLDERS and not BOX.search(answer):
                yield Statement(cue.start(), answer, Strength.VERDICT)


def _lone_expression(text: str) -> Answer | None:
    """A response that is nothing but `42`, `x = 3 cm`, `The area is 12.` or one word."""
    line = text.strip()
    if len(line) > WINDOW_CHARS or "\n" in line or not is_asserted(line, len(line) - 1):
        return None
    answer = bare_answer(line)
    value, _ = split_unit(to_latex(answer))
    is_count = line.endswith(".") and not _WORD.search(value)
    is_short = (is_count or len(_WORD.findall(answer)) <= 1) and not BOX.search(answer)
    return Answer(first_visible(text), answer) if is_short and answer not in _PLACEHOLDERS else None
