"""What a plot of a run's metrics shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Metrics = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    lines: Mapping[str, str]
    """The label of each metric."""
    is_share: bool = False
    is_bounded: bool = False
    """It runs from 0 to 1, and is no percentage."""
    has_legend: bool = False
    """Also for a single line."""


def series(metrics: Metrics, key: str) -> dict[int, float]:
    return {line["step"]: line[key] for line in metrics if line.get(key) is not None}
