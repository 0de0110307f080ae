import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.models.answer_form import AnswerForm
from common.sampling.parts import Parts
from common.sampling.rollout import Response

OPTIONS = ("red", "green", "dark blue")
ANGLES = ("$20^\\circ$", "$30^\\circ$")


def parts_of(pieces, options=OPTIONS, opening=""):
    """Each piece is a token."""
    spelt = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]

    def text_of(ids):
        return opening + b"".join(spelt[n] for n in ids).decode(errors="replace")

    ids, form = tuple(range(len(pieces))), AnswerForm()
    text = text_of(ids)
    return Parts(Response(text, form.read(text, options), ids), options, form, text_of)


@pytest.mark.parametrize(
    ("response", "options", "reasoning", "answer"),
    [
        ("<|think|>It| is| B|.</|think|><|answer|>B|</|answer|>", OPTIONS, ">It is B.</", ">B"),
        ("<think>|Hm|.|</think>|So| B|.|<answer>| B| </answer>", OPTIONS, "Hm.", " B"),
        ("A| cat|.|\n|Answer|:| A|.| So| A", OPTIONS, "A cat.", " A"),
        ("<think>|Hm|</think>|<answer>|dark| blue|</answer>", OPTIONS, "Hm", "dark blue"),
        ("Hm|.| The| answer| is| (|b|)|.", OPTIONS, "Hm.", "b"),
        ("It| is| 12|.| \\|boxed|{|1|2|}", (), "It is 12.", "12"),
        ("Hm|.|<answer>|3|0|°|</answer>", ANGLES, "Hm.", "30°"),
        ("Hm|.| \\boxed|{|3|0|^|\\circ|}|.\n|Answer|:| B", ANGLES, "Hm.", "30^\\circ"),
        ("Hm|.| \\boxed|{|(|B|)| 3|0|}", ANGLES, "Hm.", "B"),
        ("Hm|.| The| answer| is| 3|0|.", ANGLES, "Hm.", " 30"),
        ("So| it| is| 3|0|.| The| answer| is| 3|0|.", ANGLES, "So it is 30.", " 30"),
        ("<think>|Hm|.|<answer>|C|</answer>", OPTIONS, "Hm.", "C"),
        ("<answer>|C|</answer>", OPTIONS, "", "C"),
        ("<think>|Hm|.| And", OPTIONS, "Hm. And", ""),
    ],
)
def test_the_reasoning_and_the_answer_are_found(response, options, reasoning, answer):
    pieces = response.split("|")
    parts = parts_of(pieces, options)
    assert "".join(pieces[n] for n in parts.reasoning_tokens) == reasoning
    assert "".join(pieces[n] for n in parts.answer_tokens) == answer


def test_the_templates_opening_has_no_tokens():
    parts = parts_of(["Hm", ".", "</think>", "<answer>", "A", "</answer>"], opening="<think>\n")
    assert (parts.reasoning_tokens, parts.answer_tokens) == (range(2), range(4, 5))
    assert parts.head(parts.reasoning.start) == ((), "")


@given(st.text("a. 中é", min_size=1, max_size=12), st.integers(1, 4), st.data())
def test_a_head_spells_the_text_whatever_the_tokens_hold(text, size, data):
    spelt = text.encode()
    parts = parts_of([spelt[n : n + size] for n in range(0, len(spelt), size)])
    offset = data.draw(st.integers(0, len(text)))
    ids, rest = parts.head(offset)
    assert parts.text_of(ids) + rest == text[:offset]
    assert rest or not offset
