import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.grading.sentences import MAX_SENTENCE, split_sentences
from common.grading.tags import reasoning_of


@pytest.mark.parametrize(
    "sentences",
    [
        ["The radius is 3.5 cm.", "So the area is 38.48."],
        ["We get $x = 2. y$ here.", "Then stop."],
        [r"By the law, \(a^2 + b^2 = c^2.\)", "Hence c is 5."],
        ["It costs $5.", "The other costs $6."],
        ["Birds, e.g. the wren, have feathers.", "Dr. Ames agrees, as does Fig. 2."],
        ["There are 5! = 120 orders.", "Is that right?", "Yes!"],
        ["The angle is at C.", "Its size is 40."],
        ["**The sum is 180.**", "So x is 60."],
        ["角A是60度。", "所以角B是30度。"],
    ],
)
def test_a_line_is_split_where_a_reader_would_split_it(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_lists_headings_and_display_formulas_stay_whole():
    text = "### Step 1\n1. Find x.\n- B. 4 is too small.\n---\n$$\nx = 1.\n+ 2\n$$\n"
    expected = ["### Step 1", "1. Find x.", "- B. 4 is too small.", "$$ x = 1. + 2 $$"]
    assert split_sentences(text) == expected


@given(st.lists(st.sampled_from([*"aB1 .!$\n。", "3.5", r"\(", r"\)", "e.g", "word " * 60])))
def test_no_letter_is_lost_or_moved_and_no_sentence_is_too_long(pieces):
    text = "".join(pieces)
    sentences = split_sentences(text)
    assert list(filter(str.isalnum, "".join(sentences))) == list(filter(str.isalnum, text))
    assert all(0 < len(sentence) <= MAX_SENTENCE for sentence in sentences)


@pytest.mark.parametrize(
    "response",
    [
        "<think>It is red.</think><answer>A</answer>",
        "Sure. <think>It is red.</think> Done.",
        "It is red.</think><answer>A</answer>",
        "<think>It is red.",
        "It is red. <answer>A</answer>",
    ],
)
def test_the_reasoning_is_the_think_block_or_else_the_whole(response):
    assert reasoning_of(response) == "It is red."
