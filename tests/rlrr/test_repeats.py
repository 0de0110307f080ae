import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlrr.repeats import find_repeats


def test_memory_does_not_grow_with_the_square_of_the_lines():
    lines = 6000
    tracemalloc.start()
    try:
        repeats = find_repeats(["Look again."] * lines, np.full((lines, 4), 0.5, np.float32), set())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert repeats == [False] + [True] * (lines - 1)
    # A cosine for each pair would take four bytes.
    assert peak < lines**2


@given(st.integers(0, 600), st.integers(0, 1000))
def test_a_repeat_has_the_meaning_and_the_figures_of_any_earlier_line(lines, seed):
    rng = np.random.default_rng(seed)
    meanings, figures = rng.integers(200, size=lines), rng.integers(2, size=lines)
    pairs = list(zip(meanings, figures, strict=True))
    sentences = [f"The side is {figure}." for figure in figures]
    found = find_repeats(sentences, np.eye(200, dtype=np.float32)[meanings], set())
    assert found == [pairs.index(pair) < n for n, pair in enumerate(pairs)]
