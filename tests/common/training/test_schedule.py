import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.training.schedule import Schedule, learning_rate, questions_of_step, steps_per_epoch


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
