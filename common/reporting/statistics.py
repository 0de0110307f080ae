"""Intervals and tests, all at one level of confidence."""

from scipy import stats

ALPHA = 0.05


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for `count` successes in `total` trials."""
    if total == 0:
        return 0.0, 1.0
    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA, method="wilson")
    return float(low), float(high)
