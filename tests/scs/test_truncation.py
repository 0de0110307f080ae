import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.grading.answer import read_answer
from common.sampling.rollout import Response
from scs.truncation import kept_tokens
from tests.helpers import OPTIONS


def kept(pieces, ratio):
    def decode(ids):
        return "".join(pieces[token] for token in ids)

    response = Response("".join(pieces), None, tuple(range(len(pieces))))
    return decode(kept_tokens(response, OPTIONS, ratio, decode))


@pytest.mark.parametrize(
    ("pieces", "ratio", "expected"),
    [
        (list("0123456789"), 0.8, "01234567"),
        (list("0123456789"), 0.39, "012"),
        (list("0123456789"), 0.0, ""),
        (list("0123456789"), 1.0, "012345678"),
        (["<answer>", "B", "</answer>"], 0.8, ""),
        (["so", "</think>", "<answer>", "B", "</answer>"], 1.0, "so</think>"),
        (["so", "</", "think", "><", "answer", ">", "B", "</answer>"], 0.9, "so</think"),
        (["Hm. ", "\\boxed{", "B", "}", " and", " so", " on"], 0.8, "Hm. "),
        (["B", ""], 0.8, ""),
    ],
)
def test_where_the_cut_falls(pieces, ratio, expected):
    assert kept(pieces, ratio) == expected


@given(
    st.lists(st.sampled_from(["s", " ", "é", "3", ".", "\n"]), max_size=30),
    st.sampled_from(["</think><answer>B</answer>", " \\boxed{C}", "\nAnswer: D"]),
    st.integers(0, 30),
    st.floats(0, 1),
)
def test_the_kept_text_never_holds_the_answer(reasoning, answer, trailing, ratio):
    pieces = [*reasoning, *answer, *"\n" * trailing]
    assert read_answer("".join(pieces), OPTIONS) is not None
    text = kept(pieces, ratio)
    assert read_answer(text, OPTIONS) is None
    assert min(len(reasoning), int(ratio * len(pieces))) <= len(text) <= ratio * len(pieces)
