import random

import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.data.question import Question
from common.tracking.metrics import rollout_metrics
from tests.helpers import group_of, question


def judge(groups, *overrides):
    config = compose_config(["reward=outcome", *overrides])
    return build_reward(config.reward, []).judge(groups, None)


def test_the_weighted_sum_by_hand():
    texts = ["<think>x</think><answer>B</answer>", "<think>x</think><answer>A</answer>", "B", "?"]
    assert [verdict.reward for verdict in judge([group_of(texts)])[0]] == [1.5, 0.5, 1.0, 0.0]
    (verdicts,) = judge([group_of(texts)], "reward.alpha.accuracy=2", "reward.alpha.format=0")
    assert verdicts[0].record() == {"terms": {"accuracy": 1.0}, "reward": 2.0}


def test_no_answer_scores_nothing_under_any_seed_and_counts_as_unreadable():
    reward = build_reward(compose_config(["reward=outcome"]).reward, [])
    for seed in range(100):
        random.seed(seed)
        groups = [group_of(["I cannot tell."], question(sizes=[], gold=gold)) for gold in "ABCD"]
        metrics = rollout_metrics(groups, reward.judge(groups, None))
        assert (metrics["reward/total"], metrics["response/unreadable"]) == (0, 1)


@pytest.mark.parametrize("gold", "AB")
def test_tagging_two_answers_earns_nothing_for_either(gold):
    hedge = "<think>Either.</think><answer>A</answer><answer>B</answer>"
    ((verdict,),) = judge([group_of([hedge], question(gold=gold))])
    assert verdict.record()["terms"] == {"accuracy": 0, "format": 0}


def test_an_open_question_is_graded_by_value_and_has_no_letters():
    texts = [rf"<think>x</think><answer>{answer}</answer>" for answer in ("0.5", "0.5", "2", "")]
    groups = [group_of(texts, Question("half", "Half?", (), r"\frac{1}{2}")), group_of(["A", "B"])]
    verdicts = judge(groups)
    assert [verdict.reward for verdict in verdicts[0]] == [1.5, 1.5, 0.5, 0.5]
    assert rollout_metrics(groups, verdicts)["response/commonest_letter"] == 0.5
