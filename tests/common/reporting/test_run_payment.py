import re

import pytest

from common.config.load import compose_config, read_config
from common.reporting.run_payment import explain_reward, sentence_status, was_right
from tests.common.reporting.released import released
from tests.helpers import read_jsonl


@pytest.fixture(scope="module")
def both():
    return compose_config(
        ["reward=both", "+reward.custom.mine=tests/variety.py:reward_by_ids"]
    ).reward


def line(reward, terms, **fields):
    asked = {"options": ["x", "y"], "gold": "A", "answer": "A", "rationale": None}
    total = sum(reward.weights[name] * (value or 0) for name, value in terms.items())
    return asked | {"terms": terms, "reward": total} | fields


def text_of(working):
    return ": ".join(filter(None, (working.reason, working.figures)))


def resampled(*answers, **fields):
    return {"scs": {"answers": list(answers)}, **fields}


def said(*reasons, **fields):
    sentences = [{"pattern": "plan", "paid": why == "first", "reason": why} for why in reasons]
    return {"sentences": sentences, **fields}


@pytest.mark.parametrize(
    ("term", "value", "fields", "text"),
    [
        ("accuracy", 0.0, {"answer": None}, "no answer: 0 × 1 = 0"),
        ("consistency", 0.5, resampled(*"AABA"), "2 distinct of 4: 0.5 × 1.2 = 0.6"),
        (
            *("consistency", 0.25, resampled("A", None, "A", None)),
            "3 distinct of 4 (each missing answer counts): 0.25 × 1.2 = 0.3",
        ),
        (
            *("consistency", 0.75, resampled("1/2", "0.5", "0.5", "0.5", options=[])),
            "1 distinct of 4 (equivalent answers are one): 0.75 × 1.2 = 0.9",
        ),
        (
            *("patterns", 0.0, said("unrelated", "thin", "unrelated")),
            "0 of 6 paid (sentences: 2 unrelated, 1 thin): 0 × 0.1 = 0",
        ),
        ("patterns", 0.0, said("wrong_answer"), "paid to right answers only: 0 × 0.1 = 0"),
        ("alignment", 0.0, {}, "no rationale: 0 × 0.1 = 0"),
        (
            *("alignment", 0.0, {"rationale": "So.", "answer": "B"}),
            "paid to right answers only: 0 × 0.1 = 0",
        ),
        ("redundancy", -0.0, said("first"), "no repeat: 0 × 0.1 = 0"),
        ("mine", -2.5, {}, "-2.5 × 1 = -2.5"),
        ("mine", None, {}, "does not apply"),
        # Where the details do not lead to the stored value, it stands without a reason.
        ("accuracy", 0.5, {}, "0.5 × 1 = 0.5"),
        ("consistency", 0.75, resampled(*"AABA"), "0.75 × 1.2 = 0.9"),
        ("consistency", 0.0, resampled(*"1121", options=[]), "0 × 1.2 = 0"),
        ("consistency", 0.45, resampled(*"AABA"), "0.45 × 1.2 = 0.54"),
        ("patterns", 0.5, said("first"), "0.5 × 0.1 = 0.05"),
        ("alignment", 0.5, {}, "0.5 × 0.1 = 0.05"),
        ("redundancy", -1.0, said("first", "repeat"), "-1 × 0.1 = -0.1"),
    ],
)
def test_a_terms_working(both, term, value, fields, text):
    (working,) = explain_reward(line(both, {term: value}, **fields), both).workings
    assert text_of(working) == text


def test_a_users_class_under_a_built_in_name_gets_none_of_our_reasons():
    reward = compose_config(["reward.terms.format._target_=mine.Brevity"]).reward
    (working,) = explain_reward(line(reward, {"format": 1.0}), reward).workings
    assert text_of(working) == "1 × 0.5 = 0.5"


@pytest.mark.parametrize("stored", [7.0, None])
def test_weights_that_do_not_give_the_stored_reward_are_not_shown(both, stored):
    payment = explain_reward(line(both, {"format": 1.0}) | {"reward": stored}, both)
    assert ([*map(text_of, payment.workings)], payment.total) == (["well formatted: 1"], None)


def test_every_working_of_a_released_run_has_a_reason_and_sums_to_its_reward(tmp_path):
    run = released("single", tmp_path)
    reward = read_config(run / "config.yaml").reward
    rollouts = [one for file in run.glob("rollouts/*") for one in read_jsonl(file)]
    assert len(rollouts) == 32
    for rollout in rollouts:
        workings = explain_reward(rollout, reward).workings
        assert [one.term for one in workings if not one.reason] == ["variety"]
        shown = [float(re.search(r"= (\S+)$", one.figures)[1]) for one in workings]
        assert sum(shown) == pytest.approx(rollout["reward"], abs=1e-3)


def test_a_repeat_is_charged_only_where_a_term_charges_for_it(both):
    repeat = {"paid": False, "reason": "repeat"}
    assert sentence_status(repeat, line(both, {"redundancy": -0.5}), both) == "charged"
    assert sentence_status(repeat, line(both, {"patterns": 0.5}), both) == "unpaid"


@pytest.mark.slow
def test_an_equivalent_answer_is_right_where_the_run_has_no_accuracy_term(both):
    assert was_right(line(both, {"format": 1.0}, options=[], gold="1,000", answer="1000"))
