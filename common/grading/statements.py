"""Statements that announce an answer: a box, "the answer is B", "B is correct"."""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from common.grading.choice import NOT_LISTED, Choice, numbers_a_part, read_choice
from common.grading.notation import tokenize
from common.grading.options import Options
from common.grading.windows import find_cues, preceding, tokens_at, window_at


class Strength(IntEnum):
    """How plainly a statement gives the answer. The plainest kind in a response decides."""

    OPTION_TEXT = 1
    VERDICT = 2
    ANNOUNCED_LETTER = 3


class Statement(NamedTuple):
    start: int
    letter: str | None
    strength: Strength
    says_not_listed: bool = False


_PRAISE = (
    r"(?:correct|right|best|final|closest|nearest|matching|true|valid|appropriate|suitable"
    r"|most [a-z]{1,15})"
)
_IS = r"(?:is|(?:would|should|must|will|(?:has|seems|appears) to) (?:\w{1,9} )??be|remains)\b"
_LAST_LETTER = r"[*$( ]{1,5}(?-i:[A-Z])[*$) ]{0,5}(?:[.!](?!\w)|\n|\Z)"

BOX = re.compile(r"\\(?:boxed|fbox)(?![a-z])")
_ANNOUNCEMENT = re.compile(
    rf"\b(?:answer(?: choice| option| letter)?|{_PRAISE} (?:option|choice|letter))\b"
    rf"(?:[*_\"' }}]{{0,4}}(?:[:=\r\n]|- )|(?:,? (?:here|therefore|then),?)?[* ]{{1,3}}{_IS}"
    rf"|(?={_LAST_LETTER}))"
    r"|答案[* ]{0,3}(?:应该|应当|应|就)?[是为选:]|正确的?选项[是为:]"
    r"|(?:故|所以|因此|应该?|本题),?选择?|(?<!\S)选",
    re.IGNORECASE,
)
_LOOSE_ANNOUNCEMENT = re.compile(
    r"\b(?P<subject>(?:answer(?: choice)?|option|choice)"
    r"(?=,| (?:to|for|that|which|based|closest|among|from|with)\b)"
    rf"|{_PRAISE} (?:answer|option|choice|statement|match|response|one|solution)\b)"
    r"|\b(?:I|we)(?:'ll|'d| will| would| should| must)? (?:choose|select|pick|go with|say)\b"
    r"(?! \S{1,5} (?:as (?!(?:the|my|our) (?:\w{1,9} )?answer)|to ))"
    rf"|\b(?:(?:correct|best|my) \w{{1,15}} is)(?={_LAST_LETTER})"
    r"|\b(?:that|this|which) leaves(?: us with)?(?: only)?"
    rf"(?=(?: option| choice)?{_LAST_LETTER})"
    r"|\b(?:it's|it is|it (?:must|should) be|I think|I mean|so|therefore|thus|hence|actually|no)"
    rf",?(?={_LAST_LETTER})",
    re.IGNORECASE,
)
_REST_OF_SUBJECT = re.compile(rf"(?:[^.\n]|\.\d){{0,120}}?(?:(?<!that)(?<!which) {_IS}|:)")
_VERDICT = re.compile(
    rf" {_IS}[* ]{{1,3}}(?:also |therefore |indeed )?"
    rf"(?:(?:the )?{_PRAISE} (?:answer|option|choice|one)|the answer|correct|the closest)\b"
    r"| (?:is right|(?:fits|matches|works) best|is the best (?:fit|match))(?=[.,!\n]|\Z)"
    r"|是正确|正确(?![答选的])"
)
_VERDICT_SUBJECT = re.compile(
    r"(?:(?:[Oo]ption |[Cc]hoice |[Aa]nswer |选项)[*$( ]{0,4}|\(|(?<![A-Za-z\\]))"
    r"[A-Z](?![A-Za-z'])"
)

_BRACE = re.compile(r"[{}]")
_CLAUSE_END = re.compile(r"[.!?] |[\n;:]|(?<![A-Z]), ")
_NOT_ASSERTED = re.compile(
    r"(?:\b(?:if|whether|suppose|supposing|assume|assuming|unless|tempt(?:ed|ing))\b"
    r"|\b(?:students?|people|some(?:one)?|many|others|(?:one|you) (?:might|may|could)|mistakenly)"
    r" (?:\w+ ){0,2}(?:think|thought|guess|believe|say|expect|claim)s?\b"
    r"|\b(?:I|we) (?:\w+ )?doubt\b|(?:\bnot|n't) (?:true|the case) that|\b(?:false|unlikely) that"
    r"|(?:\bnot|n't|\bnever) (?:\w+ )?(?:think|believe|say|sure|mean|conclude|claim|certain))"
    r"(?!.*\b(?:then|so|but|therefore|thus)\b)|\bnot (?:the )?(?:correct )?$|如果|假设"
    r"|\b(?:each|every|wrong|incorrect|possible|other|another|to)\W*$",
    re.IGNORECASE,
)
# "Statement A is correct" and "A or B is correct" are not about one option.
_NOT_AN_OPTION = re.compile(
    r"\b(?!(?:so|thus|hence|therefore|then|that|only|and|but|think|believe|why|means|because"
    r"|since|actually|while)\b)[a-z]+ [*$]*$",
    re.IGNORECASE,
)
_ONE_OF_SEVERAL = re.compile(r"\b[A-Z][*$)]*(?:,|,? (?:or|nor|and)) [*$]*$")
_OPTION_LIST = re.compile(r"[*: ]*\n[\s*-]{0,9}\(?A[.):].*\n[\s*-]{0,9}\(?B[.):]")
_HEADS_PARTS = re.compile(r"(?i:answer)[*: ]*\n[\s*]{0,9}\(?a[.)]")
_DETERMINERS = re.compile(rf"(?:\b(?:the|my|our) )?(?:{_PRAISE} ){{0,2}}$", re.IGNORECASE)


def find_statements(text: str, options: Options) -> list[Statement]:
    """The statements in the text, in order."""
    statements = [*_boxes(text, options), *_announcements(text, options), *_verdicts(text, options)]
    return sorted(statements, key=lambda statement: statement.start)


def to_statement(start: int, choice: Choice, strength: Strength) -> Statement:
    strength = strength if choice.by_letter else Strength.OPTION_TEXT
    return Statement(start, choice.letter, strength, choice is NOT_LISTED)


def _boxes(text: str, options: Options) -> Iterator[Statement]:
    for box in find_cues(BOX, text):
        window = window_at(text, box.end())
        content = tokenize(braced(window))
        if choice := read_choice(content, options):
            # A hedge may lie outside the box: "\boxed{A} or B".
            in_context = read_choice(tokenize(window), options)
            if choice.letter and in_context and in_context.letter is None:
                choice = choice._replace(letter=None)
            yield to_statement(box.start(), choice, Strength.ANNOUNCED_LETTER)
        elif content not in ("", "LETTER "):
            yield Statement(box.start(), None, Strength.OPTION_TEXT)


def braced(window: str) -> str:
    depth = 0
    for brace in _BRACE.finditer(window):
        depth += 1 if brace[0] == "{" else -1
        if depth <= 0:
            return window[: brace.end()]
    return window


def _announcements(text: str, options: Options) -> Iterator[Statement]:
    cues = [(cue.start(), cue, Strength.ANNOUNCED_LETTER) for cue in find_cues(_ANNOUNCEMENT, text)]
    for cue in find_cues(_LOOSE_ANNOUNCEMENT, text):
        if whole := (_REST_OF_SUBJECT.match(text, cue.end()) if cue["subject"] else cue):
            cues.append((cue.start(), whole, Strength.VERDICT))
    for start, cue, strength in cues:
        if not is_asserted(text, start) or _OPTION_LIST.match(text, cue.end(), cue.end() + 300):
            continue
        phrase, tokens = text[start : cue.end()], tokens_at(text, cue.end())
        if _HEADS_PARTS.match(text, start) and numbers_a_part(tokens, options):
            continue
        if not _is_quoted(phrase, tokens, options) and (choice := read_choice(tokens, options)):
            determiners = _DETERMINERS.search(_clause_before(text, start))
            yield to_statement(start - len(determiners[0] if determiners else ""), choice, strength)


def is_asserted(text: str, start: int) -> bool:
    return text.startswith("Answer", start) or not _NOT_ASSERTED.search(_clause_before(text, start))


def _is_quoted(phrase: str, following: str, options: Options) -> bool:
    """Whether this is an option's own text, as in "(A) the answer is jar C"."""
    words = tokenize(phrase) + " ".join(following.split(" ", 3)[:3])
    return any(words.lower() in own.lower() for own in options.texts.values())


def _verdicts(text: str, options: Options) -> Iterator[Statement]:
    for cue in find_cues(_VERDICT, text):
        clause = _clause_before(text, cue.start())
        subjects = list(_VERDICT_SUBJECT.finditer(clause))
        for subject in subjects[:1] + subjects[1:][-1:]:
            before, words = clause[: subject.start()], clause[subject.start() :]
            if _NOT_ASSERTED.search(before) or _ONE_OF_SEVERAL.search(before):
                continue
            if len(subject[0]) == 1 and _NOT_AN_OPTION.search(before):
                continue
            choice = read_choice(tokenize(words), options)
            if choice and not choice.rest and not _is_quoted(words + cue[0], "", options):
                yield to_statement(cue.start() - len(words), choice, Strength.VERDICT)
                break


def _clause_before(text: str, position: int) -> str:
    return _CLAUSE_END.split(preceding(text, position, 100))[-1]
