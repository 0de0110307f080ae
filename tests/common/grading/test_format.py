import pytest

from common.grading.format import is_well_formatted


@pytest.mark.parametrize(
    "response",
    [
        "<think>Two legs.</think><answer>B</answer>",
        "\n <think>\nTwo legs.\n</think>\n\n<answer> B </answer>\n",
        "<think>x < 3 and y > 2</think><answer>not a letter</answer>",
    ],
)
def test_one_think_block_then_one_answer_block_is_well_formatted(response):
    assert is_well_formatted(response)


@pytest.mark.parametrize(
    "response",
    [
        "",
        "<answer>B</answer>",
        "<think>Two legs.</think>",
        "<think> \n</think><answer>B</answer>",
        "<answer>B</answer><think>Two legs.</think>",
        "Sure! <think>Two legs.</think><answer>B</answer>",
        "<think>Two legs.</think> So <answer>B</answer>",
        "<think>Two legs.</think><answer>B</answer>.",
        "<think>Two legs.</think><answer>B",
        "<think>Two legs.<answer>B</answer></think>",
        "<think>Two <think>legs.</think></think><answer>B</answer>",
        "<think>Two.</think><think>Legs.</think><answer>B</answer>",
        "<THINK>Two legs.</THINK><ANSWER>B</ANSWER>",
    ],
)
def test_anything_else_is_not(response):
    assert not is_well_formatted(response)


@pytest.mark.parametrize(
    "response",
    [
        "<think>Unsure.</think><answer>A</answer><answer>B</answer>",
        "<think>Unsure.</think><answer>A</answer><answer>A</answer>",
        "<think>Unsure.</think><answer>A<answer>B</answer></answer>",
        "<think>Unsure.</think><answer>A</answer><ANSWER>B</ANSWER>",
        "<think><answer>A</answer></think><answer>B</answer>",
    ],
)
def test_several_answer_tags_earn_no_format_reward(response):
    assert not is_well_formatted(response)
