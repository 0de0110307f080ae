"""Which sentences say again what has been said."""

from collections.abc import Sequence, Set

import numpy as np

from rlrr.encoder import Embeddings
from rlrr.wording import is_number, is_symbol, runs_of, words_of

SAME_MEANING = 0.85


def find_repeats(sentences: Sequence[str], embeddings: Embeddings, given: Set[str]) -> list[bool]:
    """`given` holds the question's own words, such as the colours that it asks about."""
    words = [words_of(sentence) for sentence in sentences]
    figures = [[word for word in of if is_number(word) or is_symbol(word)] for of in words]
    distinct = [set(of) for of in words]

    def repeats(later: int, earlier: int) -> bool:
        # An embedding hardly moves when a number, a name or a "not" changes.
        new = distinct[later] - distinct[earlier]
        is_same_step = figures[later] == figures[earlier] and not new & {*given, "not"}
        # An encoder gives much the same embedding to all text in a script that it cannot read.
        return is_same_step and 2 * len(new) <= len(distinct[later])

    alike = embeddings @ embeddings.T >= SAME_MEANING
    return [
        _loops(sentence) or any(repeats(n, int(m)) for m in np.flatnonzero(alike[n, :n]))
        for n, sentence in enumerate(sentences)
    ]


def _loops(sentence: str) -> bool:
    """Leaving out the full stops must not hide a repeat."""
    runs = runs_of(sentence, 6)
    return len(runs) >= 12 and len(set(runs)) <= 2 / 3 * len(runs)
