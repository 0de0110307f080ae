import pytest

from common.reporting.statistics import share_interval


def test_the_interval_of_a_share_is_wilsons():
    # From the score formula, with z = 1.96.
    assert share_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert share_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert share_interval(0, 0) == (0, 1)
