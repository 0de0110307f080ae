"""Answers that nothing announces, read from where they stand in the response."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from common.grading.choice import read_choice, read_letter
from common.grading.notation import tokenize
from common.grading.options import Options
from common.grading.statements import WINDOW_CHARS, find_cues, tokens_at


class Answer(NamedTuple):
    start: int
    letter: str


_LABEL = re.compile(
    r"(?:^|(?<=[.:!] ))[ *$#>-]{0,8}(?:\\[\[(] ?)?(?:\\[a-z]{2,7}\{)?(?:(?:Option|Choice) )?"
    r"(?:\([A-Za-z]\)|[A-Z](?=[*$}]{0,3}(?:[.:)]|[ \\\])]{0,4}$))|[a-z]\))",
    re.MULTILINE,
)
_MENTION = re.compile(
    r"(?P<noun>\b(?:[Oo]ption|[Cc]hoice) [*$(]{0,4}[A-Z]\b)|\([A-Za-z]\)|(?<![\w\\])[A-Z]\. "
    r"|(?<=\*\*)[A-Z](?=\*\*)"
)
_SENTENCE_END = re.compile(r"(?<![ *(][A-Z])[.!?][*\"]{0,2} +(?=[A-Z*])|\n")
_DOUBT = re.compile(
    r"\b(?:not|no|none|neither|cannot|unable|impossible|incorrect|wrong|except|if|whether|either"
    r"|or|without|eliminat\w+|exclud\w+|rules? out|ruled out|check|consider|let|could|might|may"
    r"|fails?|unlikely)\b|n't|\?|[不错]|排除",
    re.IGNORECASE,
)
_INTRODUCES_ANSWER = re.compile(r"\b(?:is|be|to)[:*$ ]*$")
_PICTURE = re.compile(
    r"(?:^|\bis )(?:the )?(?:image|figure|picture|diagram|shape|graph) ((?-i:[A-Z])) (?:\. )?$",
    re.IGNORECASE,
)
_BEFORE_TEXT = re.compile(r"(?:^|(?<= ))(?:is|are|be|was|were|=) |(?<= ): ")


def unannounced_letter(text: str, options: Options) -> Answer | None:
    """A letter that opens the response, closes it on a line of its own, or is its conclusion."""
    labels = list(_labels(text, options))
    answers = [
        answer
        for answer in (_opening(text, options, labels), _closing(text, options, labels))
        if answer
    ]
    if answers:
        return answers[0] if answers[0].letter == answers[-1].letter else None
    return _mention(text, options, labels)


def unannounced_text(text: str, options: Options) -> Answer | None:
    """An option's text as the whole first sentence, or as what the last sentence concludes."""
    start = len(text) - len(text.lstrip())
    opening = read_choice(tokens_at(text, start), options)
    if opening and not opening.by_letter and not opening.rest.startswith(("as ", "( ")):
        return Answer(start, opening.letter) if opening.letter else None

    start, sentence = _last_sentence(text)
    tokens = tokenize(sentence)
    if (picture := _PICTURE.search(tokens)) and options.texts.get(picture[1]) == f"{picture[1]} ":
        return None if _DOUBT.search(sentence) else Answer(start, picture[1])
    # Single letters are points and variables far more often than they are an option's text.
    named = {
        letter: own.lower()
        for letter, own in options.texts.items()
        if own and not re.fullmatch("[A-Za-z] ", own) and f" {own}".lower() in f" {tokens}".lower()
    }
    longest = max(named.values(), key=len, default="")
    others = f" {tokens}".lower().replace(f" {longest}", " ")
    letters = [letter for letter, own in named.items() if own == longest or f" {own}" in others]
    if len(letters) != 1 or _DOUBT.search(others) or not sentence.rstrip("*$ ").endswith("."):
        return None
    concluded = (
        read_choice(tokens[verb.end() :], options) for verb in find_cues(_BEFORE_TEXT, tokens)[-3:]
    )
    is_whole_response = not text[:start].strip() and len(longest.split()) > 1
    if is_whole_response or any(choice and choice.letter == letters[0] for choice in concluded):
        return Answer(start, letters[0])
    return None


def _labels(text: str, options: Options) -> Iterator[Answer]:
    """The option letters that begin a line or a sentence."""
    for label in find_cues(_LABEL, text):
        choice = read_letter(tokens_at(text, label.start()).lstrip("-> "), options)
        if choice and choice.letter:
            yield Answer(label.start() + len(label[0]) - len(label[0].lstrip()), choice.letter)


def _opening(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    start = len(text) - len(text.lstrip())
    tokens = tokens_at(text, start)
    choice = read_choice(tokens, options)
    if not (choice and choice.letter and choice.by_letter):
        return None
    line = tokens.partition("\n")[0]
    # Prose may begin with a point or the article: "B and the origin ...", "A cat is ...".
    is_label = re.match(r"[(\[]|\w (?:[.:)(-]|, [a-z]{2}|because |since |$)", line)
    if not (is_label or re.match(r"(?:\. )?(?:\n|$)", choice.rest)):
        return None
    later = [label.letter for label in labels if label.start > start + 8]
    if later and ord(later[0]) == ord(choice.letter) + 1 and len(line.strip("(). ")) > 1:
        return None
    return Answer(start, choice.letter)


def _closing(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    if not labels:
        return None
    last = labels[-1]
    choice = read_choice(tokens_at(text, last.start), options)
    if not (choice and choice.letter):
        return None
    before = text[: last.start].rstrip()[-40:]
    if _INTRODUCES_ANSWER.search(before):
        return last
    continues_list = len(labels) > 1 and ord(labels[-2].letter) + 1 == ord(last.letter)
    begins_list = last.letter == "A" and re.search(r"(?:options|choices)\W*$", before, re.I)
    return None if continues_list or begins_list or choice.rest.strip(" .") else last


def _mention(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    """A marked letter in running text: the only one there is, or the last sentence's only one."""
    mentions = []
    for mark in find_cues(_MENTION, text):
        tokens = tokens_at(text, mark.start() - 2 * (len(mark[0]) == 1))
        if not ((choice := read_letter(tokens, options)) and choice.letter):
            continue
        has_text = len(tokens) - len(choice.rest) > len(tokenize(mark[0])) + 4 * (len(mark[0]) == 1)
        is_introduced = _INTRODUCES_ANSWER.search(text[max(0, mark.start() - 12) : mark.start()])
        is_bracketed = not mark[0].endswith(" ") and mark[0].isupper()
        if mark["noun"] or has_text or (is_introduced and is_bracketed):
            mentions.append((Answer(mark.start(), choice.letter), mark["noun"] and not has_text))
    last_start, _ = _last_sentence(text)
    candidates = [answer for answer, _ in mentions if answer.start >= last_start] or [
        answer for answer, _ in mentions if not all(is_bare for _, is_bare in mentions)
    ]
    if len({answer.letter for answer in candidates}) != 1:
        return None
    answer = candidates[0]
    if any(abs(label.start - answer.start) <= 8 for label in labels):
        return None
    before = _SENTENCE_END.split(text[max(0, answer.start - WINDOW_CHARS) : answer.start])[-1]
    choice = read_choice(tokens_at(text, answer.start), options)
    if not (choice and choice.letter):
        return None
    after = re.split(r"[.\n]|, (?:which|as|since)|because", choice.rest)[0]
    return None if _DOUBT.search(f"{before} {after}") else answer


def _last_sentence(text: str) -> tuple[int, str]:
    end = len(text.rstrip())
    start = max(0, end - WINDOW_CHARS)
    for boundary in _SENTENCE_END.finditer(text, start, end):
        start = boundary.end()
    return start, text[start:end]
