"""The words of a text, and which of them tie it to one question rather than to any."""

import re
from pathlib import Path

_LAYOUT = re.compile(
    r"""
    <image\ ?\d*>
  | \\(?!angle|triangle|pi\b|theta|alpha|beta|sin|cos|tan)[a-zA-Z]+
  | ['’](?:s|d|m|ll|re|ve)\b
  | (?i:\bstep\ \d+)
  | ^[\s#*]*\d{1,2}[.)]\**\s
    """,
    re.VERBOSE,
)
_OPTION = re.compile(
    r"(?i:\b(?:option|choice|answer)s?(?: is)?:?) \(?[A-J]\b(?:,? (?:and |or )?[A-J]\b)*"
    r"|\([A-Ja-j]\)|^[\s*-]*[A-J][.:)]"
)
_NEGATION = re.compile(r"(?i)(?:\b(?:ca|wo))?n['’]t\b|\bcannot\b")
# Geometry3K writes the segment AB as "A B".
_SPACED_POINTS = re.compile(r"(?<=\b[A-Z]) (?=[A-Z]\b)")
# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+")
_ENDING = re.compile(r"(?<=...)(?:i?e[sd]|ing|ly|(?<!s)s|e|y)$")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMERALS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}


def words_of(text: str) -> list[str]:
    """Numbers, symbols such as x and ABC, and the stems of the other words."""
    plain = _SPACED_POINTS.sub("", _LAYOUT.sub(" ", _NEGATION.sub(" not", text)))
    return [_normal(word) for word in _WORD.findall(plain)]


def specifics_of(text: str) -> set[str]:
    """The words that are left without grammar, option letters and talk about reasoning."""
    text = re.sub(r"^\W*A(?= [a-z]{3})", "", _OPTION.sub(" ", text))
    return set(words_of(text)) - _GENERIC - {"I"}


def runs_of(text: str, length: int) -> list[tuple[str, ...]]:
    """Each run of so many words, or all the words of a shorter text, without option letters."""
    words = words_of(_OPTION.sub(" ", text))
    return [tuple(words[at : at + length]) for at in range(max(len(words) - length, 0) + 1)]


def is_number(word: str) -> bool:
    return word[0].isdigit()


def is_symbol(word: str) -> bool:
    return word.isascii() and word not in "aI" and (word.isupper() or len(word) == 1)


def _normal(word: str) -> str:
    if is_number(word):
        return re.sub(r"\.0+$", "", word.replace(",", ""))
    if word.isupper() and len(word) <= 4:
        return word
    word = word.lower()
    # Twice, so that "meanings" and "meaning" meet.
    return _NUMERALS.get(word) or _ENDING.sub("", _ENDING.sub("", word))


_GENERIC = set(words_of(Path(__file__).with_name("generic_words.txt").read_text(encoding="utf-8")))
