"""What a reward function passes to TRL's `log_metric` and `log_extra`."""

import math
from collections import defaultdict
from statistics import fmean
from typing import Any

from common.files import as_json

# So that no name can take the place of one of our own.
PREFIX = "custom/"
# Squares of such numbers, as in a standard deviation, can still be summed.
MAX_MAGNITUDE = 1e150


class Logged:
    def __init__(self, responses: int) -> None:
        self._responses = responses
        self._metrics: dict[str, list[float]] = defaultdict(list)
        self._extras: dict[str, list[object]] = {}

    def log_metric(self, name: str, value: Any) -> None:
        if abs(number := float(value)) > MAX_MAGNITUDE:
            raise ValueError(f"log_metric cannot average {name}={number}")
        # The mean of an empty list is NaN, which would hide the other questions' values.
        if not math.isnan(number):
            self._metrics[f"{PREFIX}{name}"].append(number)

    def log_extra(self, column: str, values: Any) -> None:
        if len(values) != self._responses:
            raise ValueError(
                f"log_extra got {len(values)} values of {column} for {self._responses} completions"
            )
        self._extras[f"{PREFIX}{column}"] = [as_json(value) for value in values]

    def means(self) -> dict[str, float]:
        return {name: fmean(values) for name, values in self._metrics.items()}

    def extras(self, response: int) -> dict[str, object]:
        return {column: values[response] for column, values in self._extras.items()}
