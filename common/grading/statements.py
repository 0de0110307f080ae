"""Statements that announce an answer: a box, "the answer is B", "B is correct"."""

import re
from collections import deque
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from common.grading.choice import Choice, read_choice
from common.grading.notation import tokenize
from common.grading.options import Options

# Each cue costs one window, and only so many are read from each end: the time is bounded.
WINDOW_CHARS = 600
MAX_CUES = 40


class Strength(IntEnum):
    """How plainly a statement gives the answer. The plainest kind in a response decides."""

    OPTION_TEXT = 1
    VERDICT = 2
    ANNOUNCED_LETTER = 3


class Statement(NamedTuple):
    start: int
    letter: str | None
    strength: Strength


_PRAISE = (
    r"(?:correct|right|best|final|closest|nearest|matching|true|valid|appropriate|suitable"
    r"|most [a-z]{1,15})"
)
_IS = r"(?:is|(?:would|should|must|will|has to|seems to|appears to) be|becomes|remains)\b"
_ANNOUNCEMENT = re.compile(
    rf"\b(?:answer(?: choice| option| letter)?|{_PRAISE} (?:option|choice|letter))\b"
    rf"(?:[*_\"' }}]{{0,4}}(?:[:=\n]|- )|(?:,? (?:here|therefore|then),?)?[* ]{{1,3}}{_IS}"
    r"|(?=[* ]{1,3}\(?(?-i:[A-Z])\)?[.* ]{0,4}(?:\n|\Z)))"
    r"|答案[*]{0,2}(?:应该|应当|应|就)?(?:是|为|选|:)|(?:故|所以|因此|应该?),?选择?"
    r"|正确的?选项(?:是|为|:)",
    re.IGNORECASE,
)
_LOOSE_ANNOUNCEMENT = re.compile(
    r"\b(?:(?:answer(?: choice)?|option|choice)(?=,| (?:to|for|that|which|based|closest|among|from))"
    rf"|{_PRAISE} (?:answer|option|choice|statement|match|response|one|solution))\b"
    rf"[^.\n]{{0,120}}?(?: {_IS}|:)"
    r"|\b(?:I|we)(?:'ll|'d| will| would| should| must)? (?:choose|select|pick|go with)\b",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    rf" {_IS}[* ]{{1,3}}(?:also |therefore |indeed )?"
    rf"(?:(?:the )?{_PRAISE} (?:answer|option|choice|one)|the answer|correct|the closest)\b"
    r"|(?:是正确|正确(?![答选的]))"
)
_VERDICT_SUBJECT = re.compile(
    r"(?:(?:[Oo]ption |[Cc]hoice |[Aa]nswer |选项)[*$( ]{0,4}|\(|(?<![A-Za-z\\]))"
    r"[A-Z](?![A-Za-z'])"
)
_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z])")
_BRACE = re.compile(r"[{}]")
_CLAUSE_END = re.compile(r"[.!?] |[\n;:]|, (?!\(?[A-Z]\b)")
_NOT_ASSERTED = re.compile(
    r"\b(?:if|whether|suppose|supposing|assume|assuming|unless|not|n't|never)\b"
    r"(?!.*\b(?:then|so|but|therefore|thus)\b)|n't |如果|假设"
    r"|\b(?:each|every|wrong|incorrect|possible|other|another|to)\W*$",
    re.IGNORECASE,
)
_NAMES_A_THING = re.compile(
    r"\b(?!(?:so|thus|hence|therefore|then|that|only|and|but|think|believe|why|means|because"
    r"|since|actually)\b)[a-z]+ [*$]*$",
    re.IGNORECASE,
)
_DETERMINERS = re.compile(rf"(?:\b(?:the|my|our) )?(?:{_PRAISE} ){{0,2}}$", re.IGNORECASE)
_NOT_SPACE = re.compile(r"\S")


def find_statements(text: str, options: Options) -> list[Statement]:
    """The statements in the text, in order."""
    return sorted(
        [
            *_boxes(text, options),
            *_announcements(text, options, _ANNOUNCEMENT, Strength.ANNOUNCED_LETTER),
            *_announcements(text, options, _LOOSE_ANNOUNCEMENT, Strength.VERDICT),
            *_verdicts(text, options),
        ],
        key=lambda statement: statement.start,
    )


def find_cues(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The pattern's first and last few matches."""
    matches = pattern.finditer(text)
    return [*islice(matches, MAX_CUES), *deque(matches, maxlen=MAX_CUES)]


def tokens_at(text: str, position: int) -> str:
    """The tokens of one window, from the first visible character at or after the position."""
    first = _NOT_SPACE.search(text, position)
    return tokenize(text[first.start() : first.start() + WINDOW_CHARS]) if first else ""


def _statement(start: int, choice: Choice, strength: Strength) -> Statement:
    return Statement(start, choice.letter, strength if choice.by_letter else Strength.OPTION_TEXT)


def _clause_before(text: str, position: int) -> str:
    return _CLAUSE_END.split(text[max(0, position - 100) : position])[-1]


def _boxes(text: str, options: Options) -> Iterator[Statement]:
    for box in find_cues(_BOX, text):
        window = text[box.end() : box.end() + WINDOW_CHARS].lstrip()
        content = _braced(window)
        if not (choice := read_choice(tokenize(content), options)):
            continue
        # A hedge may lie outside the box: "\boxed{A} or B".
        in_context = read_choice(tokenize(window), options)
        if in_context and in_context.letter is None:
            choice = choice._replace(letter=None)
        yield _statement(box.start(), choice, Strength.ANNOUNCED_LETTER)


def _braced(window: str) -> str:
    depth = 0
    for brace in _BRACE.finditer(window):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            return window[: brace.end()]
    return window


def _announcements(
    text: str, options: Options, pattern: re.Pattern[str], strength: Strength
) -> Iterator[Statement]:
    for cue in find_cues(pattern, text):
        clause = _clause_before(text, cue.start())
        is_label = cue[0].startswith("Answer")
        if not is_label and _NOT_ASSERTED.search(clause):
            continue
        if choice := read_choice(tokens_at(text, cue.end()), options):
            determiners = _DETERMINERS.search(clause)
            start = cue.start() - len(determiners[0] if determiners else "")
            yield _statement(start, choice, strength)


def _verdicts(text: str, options: Options) -> Iterator[Statement]:
    for cue in find_cues(_VERDICT, text):
        clause = _clause_before(text, cue.start())
        if not (subject := _VERDICT_SUBJECT.search(clause)):
            continue
        before = clause[: subject.start()]
        if _NOT_ASSERTED.search(before) or (len(subject[0]) == 1 and _NAMES_A_THING.search(before)):
            continue
        choice = read_choice(tokenize(clause[subject.start() :]), options)
        if choice and not choice.rest.strip(" )"):
            start = cue.start() - len(clause) + subject.start()
            yield _statement(start, choice, Strength.VERDICT)
