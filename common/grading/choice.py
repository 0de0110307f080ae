"""Which option a piece of tokenized text begins by naming."""

import re
from itertools import filterfalse, islice
from typing import NamedTuple

from common.grading.options import Options


class Choice(NamedTuple):
    letter: str | None
    """None for a choice that is no single option: a hedge, a refusal, a letter out of range."""
    by_letter: bool
    rest: str
    """The tokens after the letter and the option's text."""


NOT_LISTED = Choice(None, True, "")
_LEAD_IN = re.compile(
    r"(?:(?:[:=>→,\n]|-(?! \d)|most likely|likely|probably|clearly|indeed|definitely|actually"
    r"|therefore|thus|then|still|simply|approximately|about) )*",
    re.IGNORECASE,
)
_LETTER = re.compile(
    r"(?P<noun>(?:\( )?(?i:(?:the )?(?:option|choice|letter|answer(?! :))|选 项) (?:: )?)?"
    r"(?:[(\[<] ){0,2}(?P<letter>[A-Za-z]) (?P<bracket>(?:\. )?(?:[)\]>] ){1,2})?"
)
_LABEL_END = re.compile(r"(?:[.:,] |- (?!\d))?")
_ENDS_HERE = re.compile(r"$|[.,;:!\n]")
_IN_FORMULA = re.compile(r"[=+^_×<>°∠√π|点]|[-/] [\dA-Za-z] ")
_CONNECTIVE = re.compile(
    r"(?:because|since|as|and|or|but|which|with|for|given|based|due|so|if|when|where|while|though"
    r"|although|in|on|by|from|under|according|after|here|only|the|this|that|it|explanation"
    r"|considering|assuming"
    r"|(?:is|seems|would be) (?:the )?(?:correct|right|best|answer|only|closest|most)) ",
    re.IGNORECASE,
)
_RULED_OUT = re.compile(
    r"\? |(?:(?:is|are) (?:also |clearly )?(?:not|incorrect|wrong|false)|isn't|cannot|can't"
    r"|does not|doesn't) |不 |错 "
)
_REFUSAL = re.compile(
    r"(?:\( )?(?:none|neither|not (?:listed|among|provided|in|one|given|available)"
    r"|no (?:correct|valid|option|answer)) ",
    re.IGNORECASE,
)
# The bracket of "2(x + 1)" opens a factor, and those of "2 (option B)" and "2 (1 + 1)" a remark.
_FACTOR = (
    r"(?<=[\dπ)] )\( (?:[A-Za-z] [-+^/]"
    r"|(?:[-+/\d.]+ ){0,6}(?:[√π]|[a-z] [-+]|(?<=[-+] )[a-z] \)))"
)
_TEXT_END = re.compile(rf"(?<= )(?!{_FACTOR})(?:[.,;!(\n]|because|since|as|which|or) |$")
FIRST_STEP = re.compile(r"1 \. [^\n]")
_NUMBERED_STEPS = re.compile(rf"{FIRST_STEP.pattern}(?:(?!\n 1 \. ).)*\n 2 \. ", re.DOTALL)
_JOINER = re.compile(
    r"(?:(?:[.,;/&+|(\n-]|or|and|else|also|maybe|perhaps|possibly|probably|或|者|和) )*",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(
    r"\b(?:maybe|perhaps|possibly|(?:alternatively|otherwise|else)(?: ,)?) "
    r"|\b(?:could|might|may)(?: also| well)? be "
    r"|(?<!\b(?-i:[A-Z]) )(?<!\b(?-i:[A-Z]) \) )(?<!\b(?-i:[A-Z]) , )\bor ",
    re.IGNORECASE,
)
_OFFERED_LETTER = re.compile(
    r"^(?:, )?or ([A-Z]) |\b([A-Z]) (?:\) )?(?:otherwise|(?:is|could|might|may) (?:also|equally) "
    r"(?:be )?(?:possible|correct|right|plausible|valid|acceptable)) "
)
_HEDGE = re.compile(
    r"\b(?:but|(?:al)?though|however|if|unless|otherwise|alternatively|maybe|perhaps|possibl[ey]"
    r"|(?:could|might|may)(?: also)?(?: be)?|second (?:thought|choice|guess)|actually) "
    r"|% \) |(?:^|, )or ",
    re.IGNORECASE,
)
_DISMISSAL = re.compile(r"\b(?:not?|never|cannot|wrong|incorrect|than|ruled? out|too [a-z]+)\b|n't")
# A capital is a point or a variable after a noun, in a formula or in a run of capitals.
_NO_LABEL = re.compile(
    r"(?:\b(?i:point|(?:tri)?angle|vertex|side|line|circle|figure|at|through)s?|[=+×∠]) (?:[A-Z] )+"
    r"|\b[A-Z] [=+^×]|^[AI] (?!(?:is|if|or|could|might|may|works) )(?=[a-z])|\bI (?=[a-z])"
)
_PART = re.compile(
    r"(?:\( )?([a-z]) (?:[.):] )++(?!,|because |since |is |seems |would be )([^\n]+)"
)
_MAX_TEXT_ENDS = 16
_MAX_SECOND_THOUGHTS = 3


def read_choice(tokens: str, options: Options) -> Choice | None:
    """The choice that the tokens begin with, or None if they begin with something else."""
    tokens = _skip(_LEAD_IN, tokens)
    if choice := _read_one(tokens, options):
        return choice._replace(letter=None) if _has_rival(choice, options) else choice
    if re.match(r"either (?:\( |option )?[A-Z] ", tokens):
        return Choice(None, True, tokens)
    return NOT_LISTED if _REFUSAL.match(tokens) else None


def read_letter(tokens: str, options: Options) -> Choice | None:
    """The letter that the tokens begin with, unless it is a word, a point or a variable."""
    if not (match := _LETTER.match(tokens)):
        return None
    letter, rest = match["letter"].upper(), tokens[match.end() :]
    after_text = options.after_text_of(letter, _skip(_LABEL_END, rest))
    if after_text is None:
        after_text = options.after_text_of(letter, rest)
    if _RULED_OUT.match(_skip(_LABEL_END, rest) if after_text is None else after_text):
        return None
    is_marked = match["noun"] or match["bracket"]
    if not (is_marked or after_text is not None or _stands_alone(match["letter"], rest)):
        return None
    if letter in options.texts:
        return Choice(letter, True, rest if after_text is None else after_text)
    return Choice(None, True, rest) if match["letter"].isupper() else None


def numbers_a_part(tokens: str, options: Options) -> bool:
    """Whether a small letter heads other words than its option's, as in "(a) the first beam"."""
    if not (part := _PART.match(tokens)):
        return False
    letter, line = part[1].upper(), part[2].removeprefix("- ")
    is_shortened = f" {line.lower().rstrip('. ')} " in f" {options.texts.get(letter, '').lower()}"
    return not is_shortened and options.after_text_of(letter, line) is None


def is_hedged(letter: str, tokens: str, options: Options) -> bool:
    """Whether a sentence with a word of doubt names another option without dismissing it."""
    if own := options.texts[letter]:
        tokens = re.sub(rf"(?<!\S){re.escape(own)}", "", tokens, flags=re.IGNORECASE)
    rivals = {other: text.lower() for other, text in options.texts.items() if other != letter}
    for sentence in filter(_HEDGE.search, re.split(r"(?<!\S)[.;\n] ", tokens)):
        for clause in filterfalse(_DISMISSAL.search, re.split(r", |\bbut ", sentence)):
            words = f" {_NO_LABEL.sub('', clause)}"
            # Numbers occur in any working, so one counts only straight after the word of doubt.
            offered = options.named_by(_HEDGE.split(clause)[-1])
            for other, text in rivals.items():
                by_text = re.search("[a-z]{3}", text) and f" {text}" in words.lower()
                if by_text or other in offered or f" {other} " in words:
                    return True
    return False


def _stands_alone(letter: str, rest: str) -> bool:
    if _ENDS_HERE.match(rest):
        return True
    if letter.islower():
        return bool(re.match(r"(?:because|since|or) ", rest))
    if _CONNECTIVE.match(rest) or re.match(r"(?:[/&+|-] )?[A-Z] (?![a-z])", rest):
        return True
    if _IN_FORMULA.match(rest) or re.match("[a-z]", rest):
        return False
    return letter not in "AI" or not re.match(r"[A-Z\d]", rest)


def _read_one(tokens: str, options: Options) -> Choice | None:
    if _NUMBERED_STEPS.match(tokens):
        return None
    by_letter = read_letter(tokens, options)
    ends = [end.start() for end in islice(_TEXT_END.finditer(tokens), _MAX_TEXT_ENDS)]
    for end in reversed(ends):
        if letters := options.named_by(tokens[:end]):
            # Where an option's text is itself a letter, a lone letter is still the label.
            if by_letter and by_letter.letter and len(tokens[:end].strip(" .\n")) == 1:
                break
            if re.match(r", (?:- )?\d", tokens[end:]):
                continue
            if len(letters) == 1:
                return Choice(letters[0], False, tokens[end:])
            return by_letter or Choice(None, False, tokens[end:])
    return by_letter


def _has_rival(choice: Choice, options: Options) -> bool:
    """Whether another option is offered along with this one."""
    rivals = [offer[1] or offer[2] for offer in _OFFERED_LETTER.finditer(choice.rest)]
    for thought in islice(_SECOND_THOUGHT.finditer(choice.rest), _MAX_SECOND_THOUGHTS):
        if (rival := read_letter(choice.rest[thought.end() :], options)) and rival.letter:
            rivals.append(rival.letter)
    return any(letter != choice.letter for letter in rivals) or _rival_follows(choice, options)


def _rival_follows(choice: Choice, options: Options) -> bool:
    following = _skip(_JOINER, choice.rest)
    joiner = choice.rest.removesuffix(following)
    rival = _read_one(following, options)
    if not rival or rival.letter == choice.letter:
        return False
    if re.search("(?i:or|maybe|perhaps|possibly)|[或/]", joiner):
        return True
    if not (rival.by_letter and rival.letter):
        # The letter decides in "B. cat", even where the cat is option A.
        return not choice.by_letter or "and" in joiner
    if re.search(r"[.\n]", joiner):
        # A new sentence may discuss another option, or go through them all from A.
        restates_options = rival.letter == "A" and re.match(r"(?:\. )?\n (?:\( )?B ", rival.rest)
        return not restates_options and bool(re.match(r"(?:\. )?(?:\n|$)", rival.rest))
    is_discussed = re.match("[a-z]", rival.rest) and not _CONNECTIVE.match(rival.rest)
    is_option_text = not joiner.strip("( ") and re.match(r"(?i:option )|[a-z] \) \d", following)
    return not (is_discussed or is_option_text)


def _skip(pattern: re.Pattern[str], tokens: str) -> str:
    return tokens[match.end() :] if (match := pattern.match(tokens)) else tokens
