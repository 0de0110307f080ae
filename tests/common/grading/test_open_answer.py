import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.grading.answer import answer_start, names_answer, read_answer


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        ("<think>6 times 7.</think><answer>42</answer>", "42"),
        (r"<answer> $\frac{1}{2}$. </answer>", r"\frac{1}{2}"),
        (r"<answer>\(\boxed{x<3}\)</answer>", "x<3"),
        ("<answer>x<3</answer>", "x<3"),
        ("<answer>The answer is 3.5.</answer>", "3.5"),
        ("<answer>The shaded area is 12 cm</answer>", "12 cm"),
        ("<answer>barn owl</answer>", "barn owl"),
        ("<answer>ANSWER</answer><answer>7</answer>", "7"),
        ("<think><answer>x + 1</answer></think><answer>x+1</answer>", "x+1"),
        (r"So the area is $\boxed{\frac{\pi}{2}}$.", r"\frac{\pi}{2}"),
        (r"Answer: \boxed{$ANSWER}. Well: \boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"The answer is about 3. Exactly, \boxed{\pi}", r"\pi"),
        (r"\boxed{4}. The final answer is \boxed{ 4 }.", "4"),
        (r"\boxed{3}. Wait, I misread the radius. \boxed{4}", "4"),
        ("The answer is 3.5. It is the mean.", "3.5"),
        ("The answer is 12, because 3 times 4 is 12.", "12"),
        ("**Answer:** **1,200**", "1,200"),
        ("**Answer: 8**", "8"),
        ("Final answer:\n\\[\n2\\sqrt{3}\n\\]", r"2\sqrt{3}"),
        ("所以答案是１２。", "12"),
        (" 42.", "42"),
        ("x = 3 cm", "x = 3 cm"),
        ("Yes.", "Yes"),
        ("The answer is 12. Check: 3*4=12. So the answer is correct.", "12"),
        ("<answer>12</answer> The answer is correct.", "12"),
        ("Answer: correct", "correct"),
        (r"They are $\boxed{1}$, $\boxed{\frac{1}{2}}$, and $\boxed{3}$.", r"1, \frac{1}{2}, 3"),
        (r"\boxed{4} and \boxed{4}", "4"),
        (r"With r = \frac{1}{2}, \boxed{3}", "3"),
        ("There are 6 cylinders left.", "6 cylinders left"),
        ("The highest bar has a value of 42.", "42"),
        ("The answer is consistent.", "consistent"),
        ("The answer is 12. The answer is consistent with the picture.", "12"),
    ],
)
def test_an_open_answer_is_read(response, answer):
    assert read_answer(response, ()) == answer
    assert answer_start(response, ()) is not None


@pytest.mark.parametrize(
    "response",
    [
        "",
        "<answer></answer>",
        "<answer> ANSWER </answer>",
        "<answer>3</answer><answer>4</answer>",
        "<answer>3</answer> The answer is 4.",
        r"<answer>\boxed{3} \boxed{4}</answer>",
        r"\boxed{3} or 4",
        r"\boxed{\frac{1}{",
        r"<think>\boxed{3}</think>",
        "<think>The answer is 3",
        "Suppose the answer is 3.",
        "The answer is 3. No wait, I misread.",
        "The triangle has 3 sides and the square has 4",
        "The answer is",
        "There are 6 cylinders and",
        "Country 3 records the highest income.",
        r"First \boxed{3}, and with the other side \boxed{4}",
        f"<answer>{'1+' * 400}1</answer>",
    ],
)
def test_a_hedge_or_mere_working_is_no_answer(response):
    assert read_answer(response, ()) is None


def test_the_cut_comes_before_an_open_answer():
    assert answer_start("<think>The answer is 3.</think><answer>3</answer>", ()) == 31
    assert answer_start(r"Add them. The answer is \boxed{3}.", ()) == 10
    assert names_answer("<think>The answer is 3. To check", ())
    assert not names_answer("<think>Add 3", ())


@pytest.mark.parametrize("run", [" ", "$", "{", "\\boxed{", "\\[", "7", "answer is ", "a is "])
def test_an_open_answer_after_a_megabyte_is_read(run):
    noise = run * (1_000_000 // len(run))
    assert read_answer(f"{noise}\n\nThe final answer is \\boxed{{5}}", ()) == "5"


PIECES = [*"12x$*{}. \n", r"\boxed{", r"\text{", r"\(", r"\)", "Answer: ", " is ", "<answer>"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_an_answer_that_was_read_reads_the_same_in_a_tag(response):
    answer = read_answer(response, ())
    assert answer != ""
    if answer and not any(cue in answer for cue in ("Answer", "boxed", "<answer>")):
        assert read_answer(f"<answer>{answer}</answer>", ()) == answer
