import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from common.statistics import (
    Estimate,
    estimate_difference,
    estimate_mean,
    holm,
    share_interval,
)
from tests.common.reporting.sweep_folders import SLEEP


def test_the_interval_of_a_share_is_wilsons():
    # From the score formula, with z = 1.96.
    assert share_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert share_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert share_interval(0, 0) == (0, 1)


def test_the_sleep_data_gives_what_r_prints():
    mean, difference = estimate_mean(SLEEP[0]), estimate_difference(*SLEEP)
    assert (mean.mean, *mean.interval) == pytest.approx((0.75, -0.5297804, 2.0297804), abs=1e-7)
    assert difference.interval == pytest.approx((-2.4598858, -0.7001142), abs=1e-7)
    assert (difference.mean, difference.p) == pytest.approx((-1.58, 0.002833), abs=1e-6)


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 200)), min_size=2, max_size=8))
def test_a_difference_is_scipys_paired_test(correct):
    assume(len({left - right for left, right in correct}) > 1)
    left, right = ([count / 200 for count in side] for side in zip(*correct, strict=True))
    ours, reference = estimate_difference(left, right), stats.ttest_rel(left, right)
    assert ours.p == pytest.approx(reference.pvalue, abs=1e-12)
    assert ours.interval == pytest.approx(tuple(reference.confidence_interval(0.95)), abs=1e-12)


def test_without_a_spread_there_is_no_interval(recwarn):
    assert estimate_mean([]) is None
    assert estimate_mean([0.5]) == Estimate(0.5, 1, None, None)
    assert estimate_mean([0.0, 0.0]) == Estimate(0.0, 2, None, None)
    assert estimate_difference([0.1 + 0.2, 0.5], [0.3, 0.5]) == Estimate(0.0, 2, None, None)
    level = estimate_difference([0.35, 0.45, 0.55], [0.25, 0.35, 0.45])
    assert (level.mean, level.interval, level.p) == (pytest.approx(0.1), None, None)
    assert not recwarn


def test_a_tiny_spread_of_tiny_values_is_still_one():
    assert estimate_mean([1e-15, 2e-15, 3e-15]).p == pytest.approx(estimate_mean([1, 2, 3]).p)


def test_holm_multiplies_by_the_number_left_and_keeps_the_order():
    assert holm([0.04, 0.005, 0.03, 0.6]) == pytest.approx([0.09, 0.02, 0.09, 0.6])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []
