import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config
from common.config.schema import KLConfig
from common.training.advantages import kl_estimate, sequence_scores, token_advantages

NAMES = ["rloo", "grpo", "reinforce_pp", "reinforce_pp_baseline"]
ALGORITHMS = {name: compose_config([f"algorithm={name}"]).algorithm for name in NAMES}


def advantages(name, rewards, lengths):
    scores = sequence_scores(torch.tensor(rewards, dtype=torch.float64), ALGORITHMS[name].baseline)
    no_kl = [torch.zeros(length) for length in lengths]
    return torch.cat(token_advantages(scores.flatten().tolist(), no_kl, ALGORITHMS[name])).tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rloo", [3 - 0.5, 1 - 1.5, 0 - 2]),
        ("reinforce_pp_baseline", [5 / 3, -1 / 3, -4 / 3]),
        # The squares add up to 42/9, so the variance with n-1 is 7/3.
        ("grpo", [value / 3 / (math.sqrt(7 / 3) + 1e-6) for value in (5, -1, -4)]),
        ("reinforce_pp", [3, 1, 0]),
    ],
)
def test_scores_by_hand(name, expected):
    scores = sequence_scores(torch.tensor([[3.0, 1, 0], [0, 0, 0]]), ALGORITHMS[name].baseline)
    assert scores.tolist() == [pytest.approx(expected, abs=1e-12), [0, 0, 0]]


def test_scores_are_clipped_after_the_baseline():
    assert sequence_scores(torch.tensor([[100.0, 104], [0, 30]]), "mean").tolist() == [
        [-2, 2],
        [-10, 10],
    ]


def test_whitening_is_over_tokens_by_hand():
    # Tokens 1, -1, -1, -1 have the mean -1/2 and the variance 3/4.
    assert advantages("rloo", [[1, 0]], [1, 3]) == pytest.approx([3**0.5, *[-(3**-0.5)] * 3])
    assert advantages("grpo", [[1, 0]], [1, 3]) == pytest.approx(
        [0.5**0.5, *[-(0.5**0.5)] * 3], abs=1e-5
    )


def test_whitening_makes_a_flat_group_count():
    # Tokens 1, -1, -1, -1, 0, 0 have the mean -1/3 and the variance 5/9.
    assert advantages("rloo", [[1, 0], [1, 1]], [1, 3, 1, 1])[4:] == pytest.approx([5**-0.5] * 2)


def test_kl_is_summed_to_go_by_hand():
    algorithm = replace(ALGORITHMS["grpo"], kl=KLConfig(0.1, "k1"))
    (result,) = token_advantages([2.0], [torch.tensor([1.0, 2.0, 4.0])], algorithm)
    assert result.tolist() == pytest.approx([2 - 0.7, 2 - 0.6, 2 - 0.4])


def test_kl_estimators_by_hand():
    policy, reference = torch.tensor([0.5, 0.2]).log(), torch.tensor([0.25, 0.2]).log()
    assert kl_estimate(policy, reference, "k1").tolist() == pytest.approx([math.log(2), 0])
    assert kl_estimate(policy, reference, "k3").tolist() == pytest.approx([math.log(2) - 0.5, 0])


def test_k3_and_its_gradient_stay_finite():
    policy = torch.tensor([-100.0, 0.0], requires_grad=True)
    kl = kl_estimate(policy, torch.tensor([0.0, -100.0]), "k3")
    kl.sum().backward()
    assert kl.isfinite().all() and (kl > 0).all() and policy.grad.isfinite().all()


@pytest.mark.parametrize("name", NAMES)
@given(st.floats(-9, 9), st.integers(2, 17))
def test_equal_rewards_give_exactly_zero(name, reward, samples):
    assert set(advantages(name, [[reward] * samples], range(1, samples + 1))) == {0}


def test_equal_half_precision_rewards_give_zero():
    rewards = torch.full((1, 3), 0.1, dtype=torch.float16)
    assert sequence_scores(rewards, "standardize").tolist() == [[0, 0, 0]]


@given(st.lists(st.lists(st.integers(0, 4), min_size=3, max_size=3), min_size=1, max_size=4))
def test_whitening_removes_the_difference_between_rloo_and_the_mean_baseline(rewards):
    lengths = range(1, 3 * len(rewards) + 1)
    assert advantages("rloo", rewards, lengths) == pytest.approx(
        advantages("reinforce_pp_baseline", rewards, lengths), abs=1e-5
    )


def test_whitening_does_not_blow_up_the_kl_of_a_lone_response():
    (lone,) = token_advantages([1.0], [torch.tensor([0.1, -0.2, 0.3])], ALGORITHMS["reinforce_pp"])
    assert not lone.any()
