"""What a response states where the question has no options."""

import re
from collections.abc import Iterator

from common.grading.expression import bare_answer
from common.grading.notation import simplify
from common.grading.prose import is_retracted, not_withdrawn
from common.grading.statements import BOX, Statement, Strength, braced, is_asserted
from common.grading.unannounced import Answer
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
_WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3,}")
_PLACEHOLDERS = ("", "ANSWER", "$ANSWER")


def read_open_prose(text: str) -> Answer | None:
    """The answer that a text without tags states. A box outranks an announcement."""
    text = simplify(text)
    statements = open_statements(text)
    if not statements:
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
        stated = read_open_prose(content)
        return stated.letter if stated else None
    answer = bare_answer(content) if len(content) <= WINDOW_CHARS else ""
    return None if answer in _PLACEHOLDERS else answer


def open_statements(text: str) -> list[Statement]:
    """In order. Each one's `letter` is the answer's text, or None where it hedges."""
    return sorted([*_boxes(text), *_announcements(text)], key=lambda statement: statement.start)


def spelling(answer: str | None) -> str | None:
    """The reader evaluates nothing, so two statements agree only if they differ in spaces."""
    return answer and answer.replace(" ", "")


def _boxes(text: str) -> Iterator[Statement]:
    for box in find_cues(BOX, text):
        content = braced(window_at(text, box.end()))
        is_whole = content.startswith("{") and content.count("{") == content.count("}")
        if is_whole and (answer := bare_answer(content[1:-1])) not in _PLACEHOLDERS:
            hedges = _ALTERNATIVE.match(text, first_visible(text, box.end()) + len(content))
            yield Statement(box.start(), None if hedges else answer, Strength.ANNOUNCED_LETTER)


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
    if answer in _PLACEHOLDERS or len(_WORD.findall(answer)) > 1 or BOX.search(answer):
        return None
    return Answer(first_visible(text), answer)
