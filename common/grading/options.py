"""Matching tokenized text against the texts of a question's options."""

import re
from functools import lru_cache
from string import ascii_uppercase

from common.grading.notation import simplify, tokenize

MAX_OPTION_CHARS = 500
_ARTICLE = re.compile(r"^(?:[Aa]n?|[Tt]he) (?=[A-Za-z]{3})(?!and )")
_INSIGNIFICANT = re.compile(r"(?<!\d) | (?!\d)|\n|(?<=\d),(?=\d{3})")
_QUANTITY = re.compile(
    r"(?:[A-Za-z]\w* = )?((?:- )?[\d.][\d.,]*(?: / \d+)?) "
    r"((?:(?!or |and |not )(?:[A-Za-z]{2,}|[°%mgshACFJKLNVWΩ]) (?:\^ \d )?(?:/ )?){0,2}"
    r"|(?:[平立] 方 )?(?:[毫厘分千] )?[米克升度元秒个] )"
)


class Options:
    """A question's options by letter."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        self.texts = {
            letter: _trim(tokenize(simplify(text[:MAX_OPTION_CHARS]).replace("\n", " ")))
            for letter, text in zip(ascii_uppercase, texts, strict=False)
        }
        self._keys = {letter: _key(text) for letter, text in self.texts.items()}
        self._quantities = {
            letter: (_number(quantity[1]), quantity[2])
            for letter, text in self.texts.items()
            if (quantity := _QUANTITY.fullmatch(text))
        }

    def named_by(self, tokens: str) -> list[str]:
        """The letters of the options whose text this is. Case counts only where it decides."""
        tokens = _trim(tokens)
        if not (key := _key(tokens)):
            return []
        return (
            [letter for letter, own in self._keys.items() if own == key]
            or [letter for letter, own in self._keys.items() if own.lower() == key.lower()]
            or self._with_same_number(tokens)
        )

    def after_text_of(self, letter: str, tokens: str) -> str | None:
        """What follows the option's text, if the tokens begin with it."""
        own = self.texts.get(letter)
        if own and tokens[: len(own)].lower() == own.lower():
            return tokens[len(own) :]
        if own and tokens.lower().startswith(f"( {own.lower()}) "):
            return tokens[len(f"( {own}) ") :]
        line = tokens.partition("\n ")[0]
        return tokens[len(line) :] if letter in self.named_by(line) else None

    def _with_same_number(self, tokens: str) -> list[str]:
        """A unit may be left out on one side, but two different units never match."""
        if not (quantity := _QUANTITY.fullmatch(tokens)):
            return []
        stated = _number(quantity[1])
        return [
            letter
            for letter, (number, unit) in self._quantities.items()
            if number == stated and (unit == quantity[2] or not (unit and quantity[2]))
        ]


@lru_cache(maxsize=1024)
def index_options(texts: tuple[str, ...]) -> Options:
    """Cached, since training reads many responses to each question."""
    return Options(texts)


def _trim(tokens: str) -> str:
    trimmed = tokens.rstrip(" .\n").removeprefix(". . . ")
    return f"{trimmed} " if trimmed else ""


def _number(tokens: str) -> str:
    key = _key(tokens)
    return key.rstrip("0").rstrip(".") if "." in key and "/" not in key else key


def _key(tokens: str) -> str:
    return _INSIGNIFICANT.sub("", _ARTICLE.sub("", tokens))
