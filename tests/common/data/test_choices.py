import json
from string import ascii_uppercase as LETTERS

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.choices import parse_gold, parse_options
from common.data.listed import cut_options, split_options
from common.data.wording import settle_marks, without_instructions

OPTIONS = ("007", "1.50", "None", "$x$")
WORDS = st.text("abxy 019$\\{}'\",é-", min_size=1).map(str.strip).filter(bool)
LISTS = st.lists(WORDS, min_size=2, max_size=26)


@pytest.mark.parametrize(
    "gold",
    [
        *("B", "b", " B ", "(B)", "B.", "b)", "1.50", "B. 1.50", "(B) 1.50", "Option B"),
        *("$\\boxed{B}$", "\\boxed{\\text{B}}", "<think>A?</think><answer> B </answer>", ["B"]),
    ],
)
def test_each_spelling_of_a_gold_answer(gold):
    assert parse_gold(gold, OPTIONS) == "B"


@pytest.mark.parametrize(
    ("gold", "words"),
    [
        ("E", "from A to D"),
        ("1.5", "from A to D"),
        ("B. 007", "from A to D"),
        ("A, C", "several options"),
        (["A", "C"], "not one text"),
        (2, "from 0 or from 1"),
        (None, "no gold"),
        ("?", "no gold"),
    ],
)
def test_a_gold_answer_is_never_guessed(gold, words):
    with pytest.raises(ValueError, match=words):
        parse_gold(gold, OPTIONS)


def test_an_open_answer_loses_only_its_wrapping():
    golds = "$3$", "So it is $\\boxed{\\frac{1}{2}}$.", "$1$ or $2$", 0, "$5"
    assert [parse_gold(g, ()) for g in golds] == ["3", "\\frac{1}{2}", "$1$ or $2$", "0", "$5"]


@given(LISTS)
def test_options_come_back_from_every_spelling(texts):
    by_letter = dict(zip(LETTERS, texts, strict=False))
    labelled = [f"{letter}. {text}" for letter, text in by_letter.items()]
    for written in texts, json.dumps(texts), repr(texts), by_letter, labelled:
        assert parse_options(written) == tuple(texts)
    assert split_options("; ".join(labelled)) == split_options(" ".join(labelled)) == by_letter
    assert cut_options("\n".join(["Why?", "Choices:", *labelled])) == ("Why?", tuple(texts))


def test_options_stay_as_they_are_written():
    assert parse_options("[1.50, -2, None, '\\sqrt{2}']") == ("1.50", "-2", "None", "\\sqrt{2}")
    assert parse_options("[1.50, 1e3]") == ("1.50", "1e3")
    for names in ["A. Lincoln", "G. Washington"], ["A.D. 100", "B.C. 100"], ["(A)", "(B)"]:
        assert parse_options(names) == tuple(names)


def test_options_are_never_executed(tmp_path):
    with pytest.raises(ValueError, match="list of texts"):
        parse_options(f"[open({str(tmp_path / 'ran')!r}, 'w').name, 'b']")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("A. ①;B．②; C. ①; ③", {"A": "①", "B": "②", "C": "①; ③"}),
        ("A. 4 B. 3 C. 2 ;D. 1", {"A": "4", "B": "3", "C": "2", "D": "1"}),
        ("A. ∠AB;E.; B. ∠AB;C.; C. no", {"A": "∠ABE.", "B": "∠ABC.", "C": "no"}),
        ("A. to B. Then on; B. C; F. none", {"A": "to B. Then on", "B": "C", "F": "none"}),
        ("A. ;B. ; C. neither", {"A": "A", "B": "B", "C": "neither"}),
        ("A. 1; B. 2; B. 3", {}),
        ("1; 2; 3", {}),
    ],
)
def test_options_in_one_text(text, options):
    assert split_options(text) == options


@pytest.mark.parametrize(
    ("text", "question", "options"),
    [
        ("Q\nA:one\nmore\nB:two\nmore", "Q", ("one\nmore", "two\nmore")),
        ("Q\n(A) 1\n(B) 2\nRound it.", "Q\nRound it.", ("1", "2")),
        ("Go to A. Where now? Options: (A) up (B) down", "Go to A. Where now?", ("up", "down")),
        ("A. Lincoln was born when?", "A. Lincoln was born when?", ()),
    ],
)
def test_options_inside_a_question(text, question, options):
    assert cut_options(text, within_lines=True) == (question, options)


@pytest.mark.parametrize(
    ("texts", "images", "settled"),
    [
        (["<image>Find x."], 1, ["Find x."]),
        (["<image>\n<image>\nWhich?\n<image>"], 3, ["Which?"]),
        (["Look.\n<image1>\n\nWhy? <image2>"], 1, ["Look.\n\nWhy?"]),
        (["What does <image 1> show?"], 1, ["What does <image 1> show?"]),
        (["Is it <image>?", "<image>", "no"], 2, ["Is it <image 1>?", "<image 2>", "no"]),
    ],
)
def test_only_image_marks_that_refer_to_something_stay(texts, images, settled):
    assert settle_marks(texts, images) == settled


@given(LISTS)
def test_a_list_that_numpy_printed_keeps_its_items_apart(texts):
    assert parse_options(str(np.array(texts, dtype=object))) == parse_options(texts)


@pytest.mark.parametrize(
    "lines", ["A. cat B. dog\nC. owl D. hen", "A. cat  B. dog  C. owl\nD. hen"]
)
def test_options_may_share_several_lines(lines):
    cut = cut_options(f"What?\n{lines}\nPick one.", within_lines=True)
    assert cut == ("What?\nPick one.", ("cat", "dog", "owl", "hen"))


@pytest.mark.parametrize(
    ("sentence", "stays"),
    [
        ("Let's think step by step.", False),
        ('Let\'s think step by step and output the final answer after "####".', False),
        ("Please reason step by step, and put your final answer within \\boxed{}.", False),
        ("Please reason step by step, then place your final answer within \\boxed{}.", False),
        ("Please reason step by step and answer with a letter.", False),
        ("Let's think step by step!", False),
        ("Let's think step by step\r\n", False),
        ("Please reason step by step and find how much is left.", True),
        ("Let's think step by step: how many are left?", True),
        ("Answer with the option's letter: how many are left?", True),
    ],
)
def test_an_instruction_that_holds_the_question_stays(sentence, stays):
    text = f"Tom eats one. {sentence}"
    assert without_instructions(text) == (text if stays else "Tom eats one.")


@pytest.mark.parametrize(
    ("listed", "options"),
    [
        ("A: Vitamin A., B: Vitamin B., C: Iron", ("Vitamin A.", "Vitamin B.", "Iron")),
        ("A. Vitamin A. B. Vitamin C. C. Iron", ("Vitamin A.", "Vitamin C.", "Iron")),
        ("(A) Point B. It is left (B) Point C. It is", ("Point B. It is left", "Point C. It is")),
        ("A. Ship B. B. Ship C. C. None", ("Ship B.", "Ship C.", "None")),
        ("A. E. coli B. B. subtilis C. C. tetani", ("E. coli", "B. subtilis", "C. tetani")),
        ("A) red B) blue C. green", ("red", "blue", "green")),
        ("A: A., B: B., C: C.", ("A.", "B.", "C.")),
        ("A: one, B: two\nlines, C: three", ("one", "two\nlines", "three")),
    ],
)
def test_options_on_one_line_may_end_in_a_capital_or_go_on(listed, options):
    assert cut_options(f"Which?\nOptions: {listed}", within_lines=True) == ("Which?", options)


@pytest.mark.parametrize("unused", [None, "", float("nan")])
def test_empty_slots_at_the_end_of_a_list_are_no_options(unused):
    assert parse_options(["yes", "no", unused, unused]) == ("yes", "no")
