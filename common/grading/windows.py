"""Bounded views of a text, which keep the reading time linear whatever the text holds."""

import re
from collections import deque
from itertools import chain, islice

from common.grading.notation import tokenize

EDGE_CHARS = 20_000
MAX_CUES = 20
WINDOW_CHARS = 600
_VISIBLE = re.compile(r"\S")


def find_cues(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """The pattern's first and last few matches. The middle of a huge text is not searched."""
    start, end = first_visible(text), len(text.rstrip())
    edges = [(start, start + EDGE_CHARS), (end - EDGE_CHARS, end)]
    spans = edges if end - start > 2 * EDGE_CHARS else [(start, end)]
    matches = chain.from_iterable(pattern.finditer(text, *span) for span in spans)
    return [*islice(matches, MAX_CUES), *deque(matches, maxlen=MAX_CUES)]


def first_visible(text: str, position: int = 0) -> int:
    return visible.start() if (visible := _VISIBLE.search(text, position)) else len(text)


def window_at(text: str, position: int) -> str:
    start = first_visible(text, position)
    return text[start : start + WINDOW_CHARS]


def tokens_at(text: str, position: int) -> str:
    return tokenize(window_at(text, position))


def preceding(text: str, position: int, length: int) -> str:
    return text[max(0, position - length) : position]
