import re
from collections import Counter
from statistics import fmean

import pytest

from common.config.sections.dataset import ShapesPatterns
from common.data.puzzles import KINDS
from common.data.scenes import CELL_PIXELS, COLOURS, ROWS
from common.data.shapes import shapes_question


def read_picture(image):
    """What is in each cell, from the pixels alone."""
    names = {tuple(bytes.fromhex(code[1:])): name for name, code in COLOURS.items()}
    items = []
    for row in range(3):
        for column in range(3):
            top_left, bottom_left, centre = (
                image.getpixel((column * CELL_PIXELS + x, row * CELL_PIXELS + y))
                for x, y in [(9, 9), (9, 48), (28, 28)]
            )
            if centre in names:
                corners = (top_left == centre) + (bottom_left == centre)
                items.append((row, names[centre], ["circle", "triangle", "square"][corners]))
    return items


def solve(text, items):
    def count(word):
        return sum(word in item for item in items)

    if found := re.match(r"How many shapes are (\w+) or (\w+)", text):
        return str(count(found[1]) + count(found[2]))
    if found := re.match(r"How many more (\w+)s than (\w+)s", text):
        return str(count(found[1]) - count(found[2]))
    if found := re.search(r"row of the (\w+)", text):
        (anchor,) = (item for item in items if found[1] in item)
        (other,) = (item for item in items if item[0] == anchor[0] and item != anchor)
        return other[1]
    (colour,) = {item[1] for item in items}
    return colour


@pytest.mark.parametrize("kind", KINDS)
def test_answers_and_rationales_are_true_of_the_pixels(kind):
    for number in range(150):
        asked = shapes_question("train", number, [kind])
        items = read_picture(asked.images[0]())
        answer = solve(asked.text, items)
        assert asked.options["ABCD".index(asked.gold)] == answer
        assert asked.rationale.endswith(f" {answer}.")
        for claimed, word in re.findall(r"I count (\d) (\w+?)s?\b", asked.rationale):
            assert sum(word in item for item in items) == int(claimed)
        for shape, row in re.findall(r"The (\w+) is in the (\w+) row", asked.rationale):
            assert [item[0] for item in items if shape in item] == [ROWS.index(row)]
        assert not re.search(r"\b[A-D]\b", asked.rationale)


@pytest.mark.parametrize("kind", KINDS)
def test_a_plan_and_a_true_check_surround_the_same_rationale(kind):
    for number in range(60):
        plain = shapes_question("train", number, [kind])
        asked = shapes_question("train", number, [kind], patterns=ShapesPatterns(plan=1, verify=1))
        assert (asked.text, asked.gold, asked.columns) == (plain.text, plain.gold, plain.columns)
        plan, check = asked.rationale.split(f" {plain.rationale} ")
        assert plan.startswith("First I will ") and check.startswith("Let me check")
        items = read_picture(asked.images[0]())
        if found := re.search(r"all (\d) shapes are (\w+)", check):
            assert [item[1] for item in items] == [found[2]] * int(found[1])
        elif found := re.search(r"the (\w+) row has a (\w+) (\w+)", check):
            assert (ROWS.index(found[1]), found[2], found[3]) in items
        else:
            left, sign, right, result = re.search(r"(\d) (.) (\d) = (\d)", check).groups()
            assert left == solve(asked.text, items)
            assert [result, right] == re.findall(r"I count (\d)", asked.rationale)
            assert int(left) + int(sign + right) == int(result)


def test_each_pattern_shows_in_its_own_share_of_the_rationales():
    patterns = ShapesPatterns(plan=0.5, verify=0.2)
    texts = [shapes_question("train", n, patterns=patterns).rationale for n in range(1000)]
    shown = Counter(("First" in text, "check" in text) for text in texts)
    expected = {(False, False): 400, (True, False): 400, (False, True): 100, (True, True): 100}
    assert shown == pytest.approx(expected, abs=40)


def test_letters_are_balanced_and_no_answer_is_favoured():
    questions = [shapes_question("train", number, ["sum"]) for number in range(800)]
    assert set(Counter(asked.gold for asked in questions).values()) == {200}
    pairs = Counter((asked.gold, asked.options["ABCD".index(asked.gold)]) for asked in questions)
    assert len(pairs) == 16 and min(pairs.values()) > 25


def guessed_without_the_question(kind, feature):
    """How often a feature's commonest answer in training is right on other pictures."""

    def pairs(split, count):
        asked = (shapes_question(split, n, [kind], shuffle_options=False) for n in range(count))
        return [(feature(one), one.gold) for one in asked]

    seen = Counter(pairs("train", 2000))
    guess = {value: gold for (value, gold), _ in reversed(seen.most_common())}
    return fmean(guess.get(value) == gold for value, gold in pairs("test", 400))


def colours(question):
    return Counter(item["colour"] for item in question.columns["scene"])


@pytest.mark.parametrize(
    "feature",
    [
        lambda question: colours(question).total(),
        lambda question: tuple(sorted(colours(question).values())),
        lambda question: frozenset(colours(question).items()),
    ],
    ids=["shapes", "counts", "counts by colour"],
)
def test_a_picture_tells_of_the_answer_to_sum_and_not_to_tally(feature):
    assert guessed_without_the_question("tally", feature) < 0.33
    assert guessed_without_the_question("sum", feature) > 0.45


def test_no_picture_is_in_two_splits():
    train, validation, test = (
        {str(shapes_question(split, n, ["colour"]).columns["scene"]) for n in range(1500)}
        for split in ("train", "validation", "test")
    )
    assert not (train & validation or train & test or validation & test)
