import math
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from common.training.schedule import Schedule, learning_rate, questions_of_step, steps_per_epoch
from tests.helpers import QUICK, run_here


@given(st.integers(1, 40), st.integers(1, 12), st.integers(0, 2))
def test_each_epoch_asks_every_question_once(size, per_step, epoch):
    steps = steps_per_epoch(size, per_step)
    numbers = range(epoch * steps + 1, (epoch + 1) * steps + 1)
    asked = [n for step in numbers for n in questions_of_step(step, size, per_step, seed=0)]
    assert sorted(asked) == list(range(size))


def test_the_order_changes_with_epoch_and_seed():
    orders = [questions_of_step(step, 20, 20, seed) for step in (1, 2) for seed in (0, 1)]
    assert len(set(map(tuple, orders))) == 4


def test_the_rate_by_hand():
    rates = [learning_rate(2.0, update, 200) for update in (0, 2, 5, 102, 199)]
    assert rates == pytest.approx([2 / 6, 1.0, 2.0, 1.1, 0.2])
    assert learning_rate(2.0, 0, 1) == 2.0


def test_updates_share_out_the_questions_and_follow_one_schedule():
    schedule = Schedule(
        steps=2, peak_rate=1.0, questions_per_step=5, questions_per_update=2, seed=0
    )
    first, second = schedule.updates(1, 5), schedule.updates(2, 5)
    assert [len(update.questions) for update in first] == [2, 2, 1]
    assert sorted(n for update in first for n in update.questions) == [0, 1, 2, 3, 4]
    assert [u.rate for u in first + second] == [learning_rate(1.0, n, 6) for n in range(6)]


@pytest.mark.parametrize(
    ("shape", "share", "rates"),
    [
        ("constant", 0.0, [1, 1, 1, 1, 1]),
        ("constant", 1.0, [0.2, 0.4, 0.6, 0.8, 1]),
        ("linear", 0.4, [0.5, 1, 0.7, 0.4, 0.1]),
        ("cosine", 0.4, [0.5, 1, 0.775, 0.325, 0.1]),
    ],
)
def test_each_shape_of_the_rate_by_hand(shape, share, rates):
    assert [learning_rate(1.0, n, 5, shape, share) for n in range(5)] == pytest.approx(rates)


def test_each_epoch_of_a_rollout_has_every_question_in_an_order_of_its_own():
    schedule = Schedule(2, 1.0, 6, 3, seed=0, shape="linear", warm_up_share=0, epochs=3)
    updates = schedule.updates(2, 6)
    parts = [update.questions for update in updates]
    assert [sorted(parts[n] + parts[n + 1]) for n in (0, 2, 4)] == [list(range(6))] * 3
    assert len(set(map(tuple, parts))) > 2
    rates = [update.rate for update in schedule.updates(1, 6) + updates]
    assert rates == pytest.approx([1 - 0.9 * n / 12 for n in range(1, 13)])


@pytest.mark.slow
def test_a_run_takes_its_rates_betas_and_decay_from_the_config(tmp_path, warm_tiny):
    """With no gradient, only the decay moves a weight."""
    settings = f"""
        model.name={warm_tiny} reward=outcome reward.alpha.accuracy=0 reward.alpha.format=0
        +reward.custom.flat=tests.common.training.own_functions:never_varies train.eval_every=0
        train.lr=0.1 train.schedule=linear train.warmup=0.5 train.rollout_epochs=2
        train.weight_decay=0.5 train.betas=[0.5,0.75]
    """
    with mock.patch("torch.optim.AdamW", wraps=torch.optim.AdamW) as built:
        run = run_here(tmp_path, *QUICK, *settings.split())
    assert built.call_args.kwargs["betas"] == (0.5, 0.75)
    before, after = (load_file(one / "model.safetensors") for one in (warm_tiny, run / "final"))
    left = math.prod(1 - 0.5 * rate for rate in (0.05, 0.1, 0.055, 0.01))
    torch.testing.assert_close(after, {name: left * weight for name, weight in before.items()})
