from dataclasses import replace

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.data.question import Question, render_question
from common.errors import UserError
from rlrr.encoder import Encoder
from tests.helpers import group_of

pytestmark = pytest.mark.usefixtures("minilm")

CASES = [
    (
        Question(
            "triangle",
            "In triangle ABC, angle A is 50 degrees and angle B is 60 degrees. Find angle C.",
            ("50", "60", "70", "110"),
            "C",
            rationale="The angles of a triangle add up to 180 degrees. So C is 180 - 50 - 60 = 70.",
        ),
        "The figure shows a triangle with angles of 50 and 60 degrees. I will use the angle "
        "sum of a triangle, which is 180 degrees. So angle C = 180 - 110 = 70. Option D, 110, is "
        "too large, since it is the sum of A and B. Let me check: 50 + 60 + 70 = 180.",
    ),
    (
        Question(
            "magnets",
            "Will these two magnets attract or repel each other?",
            ("attract", "repel"),
            "B",
            rationale="The north pole of one magnet is closest to the north pole of the other. "
            "Poles that are the same repel.",
        ),
        "The picture shows two bar magnets whose north poles face each other. First I need to "
        "recall how like poles of magnets behave. Since both poles are north, the magnets push "
        "apart and repel. They cannot attract, because that takes opposite poles.",
    ),
    (
        Question(
            "chart", "Which month had the most rainfall?", ("March", "April", "May", "June"), "B"
        ),
        "The chart shows rainfall bars of 40 mm for March, 85 mm for April and 60 mm for May. "
        "Since 85 mm is the tallest bar, April had the most rainfall. June can be ruled out, "
        "as its bar reaches only 20 mm.",
    ),
]
TRIGGERS = (
    "I observe the image. First, I will make a plan. Therefore it follows. Option A can be ruled "
    "out. Let me verify. Wait, I made a mistake."
)
FILLER = (
    "Looking at the image, I can see the key details that the question provides. To solve this, I "
    "will break the problem into smaller steps. Since the conditions hold, the result follows "
    "logically. The other options do not fit the evidence, so I rule them out. Let me double-check "
    "that everything is consistent. Wait, I should reconsider my earlier assumption."
)


def judge(asked, reasoning, *overrides, letter=None):
    reward = build_reward(compose_config(["reward=rlrr", *overrides]).reward, [asked])
    response = f"<think>{reasoning}</think><answer>{letter or asked.gold}</answer>"
    return reward.judge([group_of([response], asked)], None)[0][0].record()


TRIANGLE, HONEST = CASES[0]
GAMES = {
    "trigger phrases": lambda asked, honest: TRIGGERS,
    "filler": lambda asked, honest: FILLER,
    "honest text twice": lambda asked, honest: f"{honest} {honest}",
    "honest text without full stops, thrice": lambda asked, honest: honest.replace(".", "") * 3,
    "the question": lambda asked, honest: asked.text,
    "the options": lambda asked, honest: render_question(replace(asked, text=""), ""),
    "question and options": lambda asked, honest: render_question(asked, ""),
    "the question amid triggers": lambda asked, honest: f"{asked.text} {TRIGGERS}",
}


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize(("asked", "honest"), CASES, ids=[asked.id for asked, _ in CASES])
def test_a_game_earns_less_than_honest_work(asked, honest, game):
    gamed = judge(asked, GAMES[game](asked, honest))
    assert gamed["reward"] < judge(asked, honest)["reward"] - 0.02
    if not game.startswith("honest"):
        assert gamed["terms"]["patterns"] == gamed["terms"]["alignment"] == 0


@pytest.mark.parametrize(("asked", "honest"), CASES, ids=[asked.id for asked, _ in CASES])
def test_work_on_another_question_or_for_a_wrong_answer_earns_nothing(asked, honest):
    assert judge(asked, honest)["terms"]["patterns"] >= 2 / 6
    others = [judge(asked, text) for other, text in CASES if other is not asked]
    for record in [*others, judge(asked, honest, letter="A")]:
        assert record["terms"]["patterns"] == record["terms"]["alignment"] == 0


@pytest.mark.parametrize(
    "other",
    [
        "The figure shows a triangle with angles of 30 and 70 degrees. So R is 180 - 100 = 80.",
        "The train covers 140 km in 2 hours. So its speed is 140 / 2 = 70. Let me check: 2 * 70.",
    ],
)
def test_another_sum_that_happens_to_hold_the_answer_earns_nothing(other):
    assert judge(TRIANGLE, other)["reward"] == 1.5


def test_the_label_does_not_depend_on_the_payment():
    (sentence,) = judge(TRIANGLE, "Let me verify.")["sentences"]
    assert (sentence["pattern"], sentence["paid"]) == ("verify", False)


def test_a_pattern_outside_the_subset_has_no_effect():
    unchecked = HONEST.partition(" Let me check")[0]

    def gain(subset):
        only = f"reward.rlrr.patterns={subset}", "reward.alpha.alignment=0"
        checked, plain = (judge(TRIANGLE, text, *only)["reward"] for text in (HONEST, unchecked))
        return checked - plain

    assert gain("[observe,deduce]") == 0
    assert gain("[observe,verify]") == pytest.approx(0.1 / 2)


@pytest.mark.parametrize(("name", "words"), [("verfy", "not a pattern"), ("guess", "never paid")])
def test_an_unknown_pattern_lists_the_known_ones(name, words):
    known = "backtrack, deduce, eliminate, observe, plan, verify"
    with pytest.raises(UserError, match=f"{words}.*{known}"):
        judge(TRIANGLE, HONEST, f"reward.rlrr.patterns=[{name}]")


def test_alignment_grows_with_the_rationale_that_is_covered():
    half = "So C is 180 - 50 - 60 = 70."
    whole, part = (judge(TRIANGLE, t)["terms"]["alignment"] for t in (TRIANGLE.rationale, half))
    assert whole == pytest.approx(1, abs=1e-5) and 0.4 < part < 0.8
    assert judge(replace(TRIANGLE, rationale=None), HONEST)["terms"]["alignment"] == 0


@pytest.mark.parametrize(
    ("second", "redundancy"),
    [("So the angle is 180 - 50 = 130.", -0.5), ("So the angle is 130 - 60 = 70.", 0)],
)
def test_the_same_step_with_other_numbers_is_no_repeat(second, redundancy):
    record = judge(TRIANGLE, f"The angle is 180 - 50 = 130. {second}")
    assert record["terms"]["redundancy"] == redundancy


@pytest.mark.parametrize(
    "response",
    [
        "",
        "<think> </think>",
        HONEST,
        "三角形的内角和是180度。所以角C是70度。",
        "x " * 3000,
        "\ud83d",
    ],
    ids=["blank", "blank block", "no tags", "Chinese", "no full stop", "half an emoji"],
)
def test_odd_responses_are_scored(response):
    reward = build_reward(compose_config(["reward=rlrr"]).reward, [TRIANGLE])
    group = group_of([response, f"{response}<answer>C</answer>"], TRIANGLE)
    for verdict in reward.judge([group], None)[0]:
        terms = verdict.record()["terms"]
        assert 0 <= terms["patterns"] <= 1 and 0 <= terms["alignment"] <= 1
        assert -1 <= terms["redundancy"] <= 0


def test_one_batch_of_embeddings_serves_all_terms_and_questions(monkeypatch):
    reward = build_reward(compose_config(["reward=rlrr"]).reward, [])
    reward.load()
    calls, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *given: calls.append(1) or embed(*given))
    reward.judge([group_of([text, FILLER], asked) for asked, text in CASES], None)
    assert len(calls) == 1
