"""The charts of a run's validation sets, its columns and its measures, from the metrics alone."""

import re
from collections.abc import Iterator, Mapping

from common.config.sections.validation import BY_COLUMN, MEASURED
from common.plots import COLOURS
from common.reporting.chart import Chart, Metrics, series

_OF_A_SET = re.compile(rf"eval/(?!{MEASURED}/)([^/]+)/accuracy")
_OF_A_VALUE = re.compile(rf"eval/(?:(?!{BY_COLUMN}/)([^/]+)/)?{BY_COLUMN}/([^/]+)/(.+)/accuracy")
_OF_A_MEASURE = re.compile(rf"eval/{MEASURED}/([^/]+)")
LONGEST_LABEL = 24


def validation_charts(metrics: Metrics) -> Iterator[Chart]:
    keys = dict.fromkeys(key for line in metrics for key in line)
    for found in filter(None, map(_OF_A_SET.fullmatch, keys)):
        asked = _count(metrics, f"eval/{found[1]}/questions")
        yield Chart(f"Accuracy: {found[1]}", f"Greedy, on {asked}.", {found[0]: found[1]}, True)
    columns: dict[str, dict[str, str]] = {}
    for found in filter(None, map(_OF_A_VALUE.fullmatch, keys)):
        title = f"Accuracy by {found[2]}" + (f": {found[1]}" if found[1] else "")
        columns.setdefault(title, {})[found[0]] = found[3]
    for title, values in columns.items():
        yield _column_chart(title, values, metrics)
    for found in filter(None, map(_OF_A_MEASURE.fullmatch, keys)):
        yield _measure_chart(found[0], found[1], metrics)


def _column_chart(title: str, values: Mapping[str, str], metrics: Metrics) -> Chart:
    counts = {
        key: max(series(metrics, key.removesuffix("accuracy") + "questions").values(), default=0)
        for key in values
    }
    shown = sorted(values, key=lambda key: -counts[key])[: len(COLOURS)]
    lines = {key: f"{_shortened(values[key])} ({counts[key]})" for key in values if key in shown}
    caption = "Each value, with its number of questions."
    if len(shown) < len(values):
        caption = f"The {len(shown)} of {len(values)} values that have the most questions."
    return Chart(title, caption, lines, is_share=True, has_legend=True)


def _measure_chart(key: str, name: str, metrics: Metrics) -> Chart:
    title = f"Measure: {name}"
    caption = f"Higher is more faithful. A point rests on {_count(metrics, f'{key}/questions')}."
    if series(metrics, f"{key}/trained_on"):
        title += " (trained on)"
        caption += " The reward pays for it, so judge the run by the others."
    return Chart(title, caption, {key: name}, is_bounded=True)


def _count(metrics: Metrics, key: str) -> str:
    counts = [count for count in series(metrics, key).values() if count] or [0]
    span = " to ".join(map(str, dict.fromkeys([min(counts), max(counts)])))
    return f"{span} question{'s' * (span != '1')}"


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else f"{label[: LONGEST_LABEL - 1]}…"
