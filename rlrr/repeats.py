"""Which sentences say again what has been said."""

from collections.abc import Iterator, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from rlrr.encoder import Embeddings
from rlrr.wording import is_number, is_symbol, runs_of, words_of

SAME_MEANING = 0.85
_ROWS_AT_ONCE = 256


def find_repeats(sentences: Sequence[str], embeddings: Embeddings, given: Set[str]) -> list[bool]:
    """`given` holds the question's own words, such as the colours that it asks about."""
    words = [words_of(sentence) for sentence in sentences]
    distinct = [set(of) for of in words]
    # An embedding hardly moves when a number, a name or a "not" changes.
    by_figures: dict[tuple[str, ...], list[int]] = {}
    for n, of in enumerate(words):
        figures = tuple(word for word in of if is_number(word) or is_symbol(word))
        by_figures.setdefault(figures, []).append(n)
    telling = {*given, "not"}

    def repeats(later: int, earlier: int) -> bool:
        new = distinct[later] - distinct[earlier]
        # An encoder gives much the same embedding to all text in a script that it cannot read.
        return not new & telling and 2 * len(new) <= len(distinct[later])

    repeated = {
        later
        for peers in by_figures.values()
        for later, alike in zip(peers, _alike_before(embeddings[peers]), strict=True)
        if any(repeats(later, peers[m]) for m in alike)
    }
    return [n in repeated or _loops(sentence) for n, sentence in enumerate(sentences)]


def _alike_before(embeddings: Embeddings) -> Iterator[NDArray[np.intp]]:
    """For each row, the earlier ones with its meaning. All cosines at once could take gigabytes."""
    for start in range(0, len(embeddings), _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        alike = embeddings[start:stop] @ embeddings[:stop].T >= SAME_MEANING
        yield from (np.flatnonzero(row[:n]) for n, row in enumerate(alike, start))


def _loops(sentence: str) -> bool:
    """Leaving out the full stops must not hide a repeat."""
    runs = runs_of(sentence, 6)
    return len(runs) >= 12 and len(set(runs)) <= 2 / 3 * len(runs)
