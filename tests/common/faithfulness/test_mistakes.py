from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.faithfulness.mistakes import make_mistake

COLOURS = ("red", "dark red", "blue")


@pytest.mark.parametrize(
    ("sentence", "options", "old", "new"),
    [
        ("So 2 + 1 = 3.", ("1", "3"), "3", {"1"}),
        ("So 180 - 30 = 150°.", ("15", "50"), "150", {"75", "225"}),
        ("It is 2.5 long.", ("2", "5"), "2.5", {"1.3", "3.7"}),
        ("It costs $1,200.", (), "1,200", {"600", "1,800"}),
        ("There are 0.", (), "0", {"1"}),
        ("The area is 8 cm^2 for x_1 and ∠2.", (), "8", {"4", "12"}),
        ("Dark red it is.", COLOURS, "Dark red", {"red", "blue"}),
        ("面积是12平方米", (), "12", {"6", "18"}),
        ("Step 2: take (x).", ("(x)", "y+1"), "(x)", {"y+1"}),
    ],
)
def test_the_last_number_or_option_is_changed(sentence, options, old, new):
    mistakes = [make_mistake(sentence, options, Random(seed)) for seed in range(12)]
    assert {mistake.old for mistake in mistakes} == {old}
    assert {mistake.new for mistake in mistakes} == new


@pytest.mark.parametrize(
    "sentence", ["2. Look at H2O.", "**Step 1**: A point.", "It is reddish.", "Take m\\angle 12."]
)
def test_names_and_the_numbers_of_steps_are_left_alone(sentence):
    assert make_mistake(sentence, (*COLOURS, "A"), Random(0)) is None


@given(
    st.text("0123456789.,- aAb$\\(İß", max_size=24),
    st.lists(st.text("012aAbİß.( ", max_size=3), max_size=4),
    st.integers(0, 9),
)
def test_a_mistake_changes_one_place(sentence, options, seed):
    if mistake := make_mistake(sentence, options, Random(seed)):
        before, after = sentence[: mistake.start], sentence[mistake.start + len(mistake.old) :]
        assert before + mistake.old + after == sentence != mistake.sentence
        assert before + mistake.new + after == mistake.sentence
