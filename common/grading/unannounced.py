"""Answers that nothing announces, read from where they stand in the response."""

import re
from collections.abc import Iterator
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

from common.grading.choice import FIRST_STEP, numbers_a_part, read_choice, read_letter
from common.grading.notation import tokenize
from common.grading.options import Options
from common.grading.windows import WINDOW_CHARS, find_cues, first_visible, preceding, tokens_at


class Answer(NamedTuple):
    start: int
    letter: str


_LABEL = re.compile(
    r"(?:^|(?<=[.:!] ))[ *$#>-]{0,8}(?:\\[\[(] ?)?(?:\\[a-z]{2,7}\{)?(?:(?:Option|Choice) )?"
    r"(?:\([A-Za-z]\)|[A-Z](?=[*$}]{0,3}(?:[.:)]|[ \\\])]{0,4}$))|[a-z]\))",
    re.MULTILINE,
)
_MENTION = re.compile(
    r"(?P<noun>\b(?:[Oo]ption|[Cc]hoice) [*$(]{0,4}[A-Z]\b[*$)]{0,4})|(?<![A-Za-z])\([A-Za-z]\)"
    r"|\*\*[A-Z]\*\*|(?<![\w\\])[A-Z]\. "
)
_SENTENCE_END = re.compile(r"(?<![ *(][A-Z])[.!?][*\"]{0,2} +(?=[A-Z*])|\n")
DOUBT = re.compile(
    r"\b(?:not|no|none|neither|cannot|unable|impossible|incorrect|wrong|except|if|whether|either"
    r"|(?-i:or)|without|eliminat\w+|exclud\w+|reject\w*|rules? out|ruled out|check\w*|consider"
    r"|let|look at|could|might|may|maybe|perhaps|fails?|unlikely|too)\b|n't|\?|[不错]|排除",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    r"\b(?:therefore|thus|hence|so|answer|closest|correct|best|match\w*|correspond\w*)\b",
    re.IGNORECASE,
)
_INTRODUCES_ANSWER = re.compile(r"\b(?:is|be|to)[:*$ ]*$")
_LETTERED_PICTURE = re.compile(
    r"(?:^\w+|\bis (?:the )?(?:image|figure|picture|diagram|shape|graph)) ([A-Z]) (?:\. )?$"
)
_COPULA = re.compile(r"(?<= )(?:is|are|be|was|were|=|:) |\b[Ii]t's ")
# A guess names an option, though it is too weak to be read as the final answer.
_COPULA_OR_GUESS = re.compile(rf"{_COPULA.pattern}|(?<= )(?:look|seem|appear)s? (?:like )?")
# "A" and "I" are words too, so what follows them must plainly begin a new sentence.
_LETTER_THEN_SENTENCE = re.compile(r"[^AI] [A-Z][a-z]|. (?:Let|The|This|It|I|We|First|To)\b")
_END_OF_LINE = re.compile(r"(?:\. )?(?:\n|$)")
# A label's markup, as in "- **(B)", is no longer than this.
_LABEL_CHARS = 8


def unannounced_letter(text: str, options: Options) -> Answer | None:
    """A letter that opens the response, closes it on a line of its own, or is its conclusion."""
    labels = find_labels(text, options)
    opening, closing = _opening(text, options, labels), _closing(text, options, labels)
    if opening and closing and opening.letter != closing.letter:
        return None
    return opening or closing or _mention(text, options, labels)


def unannounced_text(text: str, options: Options, *, is_answer_block: bool) -> Answer | None:
    """An option's text as the whole first sentence, or as what the last sentence concludes."""
    first = tokens_at(text, 0)
    may_be_a_step = FIRST_STEP.match(first) and not is_answer_block
    opening = None if may_be_a_step else read_choice(first, options)
    if opening and not opening.by_letter and not opening.rest.startswith(("as ", "( ")):
        return Answer(first_visible(text), opening.letter) if opening.letter else None

    start, sentence = _last_sentence(text)
    tokens = tokenize(sentence)
    picture = _LETTERED_PICTURE.search(tokens)
    if picture and options.texts.get(picture[1]) == f"{picture[1]} ":
        return None if DOUBT.search(sentence) else Answer(start, picture[1])

    letter = _only_option_in(tokens, options)
    if not letter or not (is_answer_block or sentence.rstrip("*$ ").endswith(".")):
        return None
    own = options.texts[letter]
    concludes = is_answer_block or _CONCLUSION.search(sentence)
    if re.fullmatch(r"[\d.]+ ", own) and not concludes:
        return None
    is_whole_response = start <= first_visible(text) and len(own.split()) > 1
    is_stated = is_whole_response or _is_predicate(letter, tokens, options)
    return Answer(start, letter) if is_stated else None


def opens_with_answer(text: str, options: Options) -> bool:
    """Whether reasoning begins with a bare letter, or soon says that something is one option."""
    sentences = [tokenize(part) for part in _SENTENCE_END.split(text.lstrip()[:WINDOW_CHARS])]
    if sentences[0][:1] in options.texts and _LETTER_THEN_SENTENCE.match(sentences[0]):
        return True
    return any(
        (letter := _only_option_in(tokens, options))
        # Any working is full of numbers, so one counts only in "It is 45".
        and (re.search("[A-Za-z]{3}", options.texts[letter]) or re.match(r"It\b", tokens))
        and _is_predicate(letter, tokens, options, _COPULA_OR_GUESS)
        for tokens in sentences
    )


def _is_predicate(
    letter: str, tokens: str, options: Options, verbs: re.Pattern[str] = _COPULA
) -> bool:
    predicates = (read_choice(tokens[is_.end() :], options) for is_ in find_cues(verbs, tokens))
    return any(choice and choice.letter == letter for choice in predicates)


def find_labels(text: str, options: Options) -> list[Answer]:
    """The option letters that begin a line or a sentence."""
    labels = []
    previous_end = -2
    for label in find_cues(_LABEL, text):
        # In "C. (a) red" the second label belongs to the option's text.
        is_nested = text[previous_end : label.start()] == ". " and label[0].islower()
        previous_end = label.end()
        choice = read_letter(tokens_at(text, label.start()).lstrip("-> "), options)
        if choice and choice.letter and not is_nested:
            labels.append(Answer(first_visible(text, label.start()), choice.letter))
    return labels


def _opening(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    start = first_visible(text)
    tokens = tokens_at(text, start)
    choice = read_choice(tokens, options)
    if not (choice and choice.letter and choice.by_letter):
        return None
    line = tokens.partition("\n")[0]
    # Prose may begin with a point or the article: "B and the origin ...", "A cat is ...".
    is_label = re.match(
        r"[(\[]|(?:Option |Choice )?\w (?:[.:)(-]|, [a-z]{2}|because |since |$)", line
    )
    if numbers_a_part(tokens, options) or not (is_label or _END_OF_LINE.match(choice.rest)):
        return None
    later = [label.letter for label in labels if label.start > start + _LABEL_CHARS]
    begins_list = later and choice.letter + later[0] in LETTERS and len(line.strip("(). ")) > 1
    return None if begins_list else Answer(start, choice.letter)


def _closing(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    if not labels:
        return None
    last = labels[-1]
    choice = read_choice(tokens_at(text, last.start), options)
    if not (choice and choice.letter and choice.by_letter):
        return None
    before = text[: last.start].rstrip()[-40:]
    if _INTRODUCES_ANSWER.search(before):
        return last
    continues_list = len(labels) > 1 and labels[-2].letter + last.letter in LETTERS
    begins_list = last.letter == "A" and re.search(r"(?i:options|choices)\W*$", before)
    return None if continues_list or begins_list or choice.rest.strip(" .") else last


def _mention(text: str, options: Options, labels: list[Answer]) -> Answer | None:
    """A marked letter in running text: the last sentence's only one, or the only one there is."""
    has_text = dict(_mentions(text, options))
    last_start, _ = _last_sentence(text)
    candidates = [mention for mention in has_text if mention.start >= last_start] or [*has_text]
    if len({mention.letter for mention in candidates}) != 1:
        return None
    mention = max(candidates, key=lambda candidate: has_text[candidate])
    if any(abs(label.start - mention.start) <= _LABEL_CHARS for label in labels):
        return None
    choice = read_choice(tokens_at(text, mention.start), options)
    if not (choice and choice.letter and choice.by_letter):
        return None
    before = _SENTENCE_END.split(preceding(text, mention.start, WINDOW_CHARS))[-1]
    after = re.split(r"[.\n]|, (?:which|as|since)|because", choice.rest)[0]
    is_closing = mention.start >= last_start and text.rstrip().endswith((".", ")", "*"))
    is_aside = re.search(r"(?:\(|\b(?:in|by|with) )$", before)
    is_predicate = _INTRODUCES_ANSWER.search(before) and not re.match("[a-z]", after)
    if has_text[mention] or (is_closing and is_predicate):
        before = " ".join(before.rpartition("?")[2].split()[-3:])
    elif not (_CONCLUSION.search(before + after) or (is_closing and not after and is_aside)):
        return None
    return None if DOUBT.search(f"{before} {after}") else Answer(mention.start, mention.letter)


def _mentions(text: str, options: Options) -> Iterator[tuple[Answer, bool]]:
    for mark in find_cues(_MENTION, text):
        tokens = tokens_at(text, mark.start())
        if not ((choice := read_letter(tokens, options)) and choice.letter):
            continue
        has_text = len(tokens) - len(choice.rest) > len(tokenize(mark[0]))
        # A bracketed letter alone may name an allele, a figure or a part of the question.
        is_capital_mark = mark[0].isupper() and not mark[0].endswith(". ")
        is_introduced = is_capital_mark and (
            _INTRODUCES_ANSWER.search(preceding(text, mark.start(), 12))
            or (choice.rest == ". " and "answer" in preceding(text, mark.start(), 40))
        )
        if mark["noun"] or has_text or is_introduced:
            yield Answer(mark.start(), choice.letter), has_text


def _only_option_in(tokens: str, options: Options) -> str | None:
    """The one option whose text occurs in the sentence, unless the sentence doubts it."""
    sentence = f" {tokens.lower()}"
    # Single letters are points and variables far more often than they are an option's text.
    named = {
        letter: f" {own.lower()}"
        for letter, own in options.texts.items()
        if own and not re.fullmatch("[A-Za-z] ", own) and f" {own.lower()}" in sentence
    }
    longest = max(named.values(), key=len, default=" ")
    remainder = sentence.replace(longest, " ")
    letters = [letter for letter, own in named.items() if own == longest or own in remainder]
    return letters[0] if len(letters) == 1 and not DOUBT.search(remainder) else None


def _last_sentence(text: str) -> tuple[int, str]:
    end = len(text.rstrip())
    start = max(0, end - WINDOW_CHARS)
    for boundary in _SENTENCE_END.finditer(text, start, end):
        start = boundary.end()
    return start, text[start:end]
