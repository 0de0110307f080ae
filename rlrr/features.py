"""What the detector sees of a sentence: its wording, without its numbers and formulas."""

import re

_FORMULA = re.compile(r"\$\$.+?\$\$|\\\[.+?\\\]|\\\(.+?\\\)|\$(?!\s)[^$]+(?<!\s)\$(?!\d)")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_TOKEN = re.compile(r"\w+(?:'\w+)?|[=?:]")


def masked(sentence: str) -> str:
    text = _FORMULA.sub(lambda formula: "x = 1" if "=" in formula[0] else "x", sentence)
    return _NUMBER.sub("1", text.replace("’", "'").replace("*", "")).strip("-#• ")


def views_of(sentence: str) -> tuple[str, ...]:
    text = masked(sentence)
    return text, " ".join(text.split()[:4])


def terms_of(sentence: str) -> list[str]:
    words = ["^", *_TOKEN.findall(masked(sentence).lower()), "$"]
    return [" ".join(words[at : at + n]) for n in (1, 2) for at in range(len(words) - n + 1)]
