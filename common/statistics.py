"""Intervals and tests, all at one level of confidence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

ALPHA = 0.05
# 0.35 - 0.25 and 0.45 - 0.35 differ in floating point, and that is no spread to build a test on.
ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    mean: float
    count: int
    interval: tuple[float, float] | None
    p: float | None
    """Two-sided, against a true mean of 0."""


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for `count` successes in `total` trials."""
    if total == 0:
        return 0.0, 1.0
    low, high = stats.binomtest(count, total).proportion_ci(1 - ALPHA, method="wilson")
    return float(low), float(high)


def bounded_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% interval for the mean of values from 0 to 1, which has a width even if all are equal.

    It is Agresti and Coull's, which adds about two 0s and two 1s, with the values' own spread.
    """
    z = float(stats.norm.ppf(1 - ALPHA / 2))
    padded, weights = np.array([*values, 0, 1]), [*[1] * len(values), z * z / 2, z * z / 2]
    centre = np.average(padded, weights=weights)
    error = np.sqrt(np.average((padded - centre) ** 2, weights=weights) / sum(weights))
    return max(0.0, float(centre - z * error)), min(1.0, float(centre + z * error))


def estimate_mean(values: Sequence[float]) -> Estimate | None:
    return estimate_difference(values, [0.0] * len(values))


def estimate_difference(values: Sequence[float], paired: Sequence[float]) -> Estimate | None:
    """Student's t on the differences. Without a spread, the interval and p are unknown, not 0."""
    if not values:
        return None
    differences = np.subtract(values, paired)
    rounding = ROUNDING * np.abs([values, paired]).max()
    mean = float(differences.mean()) if abs(differences.mean()) > rounding else 0.0
    if np.ptp(differences) <= rounding:
        return Estimate(mean, len(values), None, None)
    test = stats.ttest_1samp(differences, 0.0)
    low, high = test.confidence_interval(1 - ALPHA)
    return Estimate(mean, len(values), (float(low), float(high)), float(test.pvalue))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: the chance that any true null ends up below ALPHA is at most ALPHA."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]
