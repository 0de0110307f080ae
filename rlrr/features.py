"""What the detector sees of a sentence: its wording and layout, not its numbers and symbols."""

import re
from itertools import pairwise

_BULLET = re.compile(r"(?:[-•#>+*\s]|\d{1,2}[.)]\s)*")
_OPTION = re.compile(r"^(?:\(?[A-Ja-j]\)|[A-J][.:])(?!\S)|\([A-J]\)")
_FORMULA = re.compile(r"\$\$.+?\$\$|\\\[.+?\\\]|\\\(.+?\\\)|\$(?!\s)[^$]+(?<!\s)\$(?!\d)")
_COMMAND = re.compile(r"\\(?:text|mathrm)\{[^}]*\}|\\[a-zA-Z]+")
_SCRIPT = re.compile(r"[\^_]\{?-?\w\}?")
_PROSE = re.compile(r"\b[a-z]{2,} [a-z]{2,} ")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"\(a\)|[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+(?:'\w+)?|[=?:,+]")
_NEGATIONS = {"not", "no", "never", "nothing", "cannot"}
_NEGATION_REACH = 5
_OPENING_WORDS = 4


def masked(sentence: str) -> str:
    """Without Markdown, and with one stand-in each for numbers, option letters and formulas."""
    text = _BULLET.sub("", sentence.replace("’", "'").replace("**", ""), count=1)
    text = _FORMULA.sub(lambda formula: _outline(formula[0]), _OPTION.sub("(A)", text))
    if _COMMAND.search(text) and not _PROSE.search(_COMMAND.sub("", text)):
        text = _outline(text)
    return _NUMBER.sub("1", text).strip()


def views_of(sentence: str) -> tuple[str, str]:
    """The texts to embed. A whole sentence's embedding tells its topic, its opening's the move."""
    text = masked(sentence)
    return text, " ".join(text.split()[:_OPENING_WORDS])


def wording_of(sentence: str) -> list[str]:
    """Words and pairs of words. Those after a negation are marked: "no error" is not "error"."""
    words, negated = ["^"], 0
    for word in _words(masked(sentence)):
        if word in ",:":
            negated = 0
        words.append(f"!{word}" if negated > 0 else word)
        negated = _NEGATION_REACH if word in _NEGATIONS else negated - 1
    words.append("$")
    return words + [" ".join(pair) for pair in pairwise(words)]


def layout_of(sentence: str) -> list[str]:
    """Coarse facts that tell a heading, a given value or a copied option from a full statement."""
    text = masked(sentence)
    words = _words(text)
    length = f"length {min(len(words).bit_length(), 6)}"
    ending = f"ending {text[-1:] if text[-1:] in '.:?' else ''}"
    equations = f"equations {min(text.count('='), 2)}"
    numbers = f"numbers {min(words.count('1'), 4)}"
    facts = [length, ending, equations, numbers, f"{equations}, {numbers}"]
    if bullet := re.match(r"[-*•] |#|\d{1,2}[.)] ", sentence):
        facts.append(f"item {_NUMBER.sub('1', bullet[0]).replace('*', '-')}")
    if text.startswith("(A)"):
        has_comment = bool(re.search(r"[:,]| - ", text))
        facts += [f"option {fact}" for fact in (length, ending, has_comment)]
    return facts


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("n't", " not"))


def _outline(formula: str) -> str:
    """Keeps what tells a given (x = 1) from a calculation (x = 1 + 1) and a law (x = x y)."""
    if r"\boxed" in formula:
        return "boxed"
    outline = ["x"]
    for side in _SCRIPT.sub("", _COMMAND.sub("", formula)).split("=")[1:3]:
        numbers, letters = len(_NUMBER.findall(side)), sum(map(str.isalpha, side))
        if numbers > 1:
            outline.append("1 + 1")
        elif letters > 1:
            outline.append("x y")
        else:
            outline.append("1" if numbers and not letters else "x")
    return " = ".join(outline)
