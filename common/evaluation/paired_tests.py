"""Tests of a mean change from question to question, each with the interval that agrees with it."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special, stats

from common.statistics import ALPHA

Tested = tuple[tuple[float, float], float]
"""A 95% interval, and the two-sided p against no change."""

_QUANTILES = (np.arange(400) + 0.5) / 400


def exact_mcnemar(gained: int, lost: int, pairs: int) -> Tested:
    """For values of 0 or 1, with the melded interval of Fay and Lumbard (2021)."""
    p = min(1.0, 2 * min(_chance_of_as_many(gained, lost), _chance_of_as_many(lost, gained)))
    return (_lowest_change(gained, lost, pairs), -_lowest_change(lost, gained, pairs)), p


def _chance_of_as_many(gained: int, lost: int) -> float:
    """That a fair coin gives at least these gains among the questions that changed."""
    return float(special.betainc(gained, lost + 1, 0.5)) if gained else 1.0


def _lowest_change(gained: int, lost: int, pairs: int) -> float:
    """The change is T(2B - 1), where T is the share that changed and B the gains among those.

    Each gets the beta distribution behind its exact bound, on the side that lowers the change.
    """
    changed, level = gained + lost, ALPHA / 2
    is_positive = _chance_of_as_many(gained, lost) < level
    shape = (changed, pairs - changed + 1) if is_positive else (changed + 1, pairs - changed)
    quantiles = _QUANTILES if gained else np.array([1 - level])
    shares = special.betaincinv(*shape, quantiles) if shape[1] else np.ones(1)
    if not gained:
        return -float(shares[0])

    def excess(change: float) -> float:
        gains = np.clip((1 + change / shares) / 2, 0, 1)
        return float(special.betainc(gained, lost + 1, gains).mean()) - level

    return float(optimize.brentq(excess, *((0, 1) if is_positive else (-1, 0))))


def padded_t(groups: Sequence[Sequence[float]]) -> Tested:
    """For changes from -1 to 1, as the mean of the groups' means.

    Student's t is too sure of itself where large changes are rare, and has no width where none was
    seen. So a change of 1 and one of -1 are added, shared among the groups, as Bonett and Price
    do for proportions.
    """
    means, variances = [], []
    for changes in groups:
        padded, weights = np.array([*changes, -1, 1]), [1] * len(changes) + [1 / len(groups)] * 2
        means.append(np.average(padded, weights=weights))
        spread = np.average((padded - means[-1]) ** 2, weights=weights)
        variances.append(spread / (sum(weights) - 1))
    centre, error = float(np.mean(means)), float(np.sqrt(sum(variances))) / len(groups)
    # Welch and Satterthwaite's degrees of freedom.
    freedom = sum(variances) ** 2 / sum(
        variance**2 / (len(changes) + 1)
        for variance, changes in zip(variances, groups, strict=True)
    )
    reach = error * float(stats.t.ppf(1 - ALPHA / 2, freedom))
    p = 2 * float(stats.t.sf(abs(centre) / error, freedom))
    return (max(-1.0, centre - reach), min(1.0, centre + reach)), p
