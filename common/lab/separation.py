"""How well a figure tells faithful responses from unfaithful ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from common.statistics import ALPHA

RESAMPLES = 1000


def area_under_roc(higher: Sequence[float], lower: Sequence[float]) -> float | None:
    """The chance that a draw from the first beats one from the second. A tie counts half."""
    values = np.array([*higher, *lower])
    return _area(values, np.arange(len(values)) < len(higher), np.ones(len(values)))


def area_interval(
    values: Sequence[float], is_faithful: Sequence[bool], question_ids: Sequence[str]
) -> list[float] | None:
    """A bootstrap over questions, since the responses to one are not independent.

    None if either side is so rare that a resample lacks it.
    """
    if not values:
        return None
    ids, owners = np.unique(question_ids, return_inverse=True)
    figures, sides = np.array(values), np.array(is_faithful)
    rng, areas = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        times = np.bincount(rng.integers(len(ids), size=len(ids)), minlength=len(ids))[owners]
        if (area := _area(figures, sides, times)) is None:
            return None
        areas.append(area)
    return [float(end) for end in np.quantile(areas, [ALPHA / 2, 1 - ALPHA / 2])]


def _area(
    values: NDArray[np.float64], is_higher: NDArray[np.bool_], times: NDArray[np.number]
) -> float | None:
    """Each value counts as many times as it was drawn."""
    _, ranks = np.unique(values, return_inverse=True)
    higher, lower = (np.bincount(ranks, times * side) for side in (is_higher, ~is_higher))
    pairs = higher.sum() * lower.sum()
    return float(higher @ (lower.cumsum() - lower / 2) / pairs) if pairs else None
