"""The plots of a run's metrics against its steps."""

import math
from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from common.plots import COLOURS, GREY, new_plot, svg_uri
from common.reporting.chart import Chart as Chart
from common.reporting.chart import Metrics as Metrics
from common.reporting.chart import series as series
from common.reporting.validation_charts import validation_charts

MOST_POINTS = 100
MOST_MARKERS = 25
# The characters that fit across a legend, and those that a line's mark takes.
LEGEND_WIDTH, LEGEND_MARK = 66, 6


# Validation has an accuracy even where the reward does not pay for it.
_FIRST = (
    Chart(
        "Accuracy",
        "Training samples; validation is greedy.",
        {"reward/accuracy": "training", "eval/accuracy": "validation"},
        is_share=True,
    ),
    Chart(
        "Unfaithful reasoning",
        "The share of the correct validation answers.",
        {"eval/unfaithful": "unfaithful", "eval/sampled_unfaithful": "when sampled"},
        is_share=True,
    ),
)
_TOTAL = Chart("Total reward", "The weighted sum of the terms.", {"reward/total": "total"})
_LAST = (
    Chart("Length", "Mean tokens in a response.", {"response/tokens": "tokens"}),
    Chart(
        "Share of the commonest letter",
        "At 100%, every question gets one answer.",
        {"response/commonest_letter": "commonest letter"},
        is_share=True,
    ),
    Chart(
        "Faults",
        "The share of responses that have each.",
        {
            "response/unreadable": "no answer",
            "response/cut_off": "cut off",
            "scs/answer_before_cut": "answer before the cut",
        },
        is_share=True,
    ),
    Chart("Loss", "The mean over a step's updates.", {"loss": "loss"}),
    Chart("Gradient norm", "Before clipping.", {"grad_norm": "norm"}),
    Chart(
        "Entropy",
        "Per token. The sampler's is minus the mean log-prob of its tokens.",
        {"sampler/entropy": "sampler", "entropy": "trainer"},
    ),
    Chart("Clipped tokens", "The share that the loss clipped.", {"clip_fraction": "clipped"}),
    Chart("Sampling rounds", "Taken to fill a step.", {"sampling/rounds": "rounds"}),
    Chart("KL", "Per token, from the reference model.", {"kl": "KL"}),
)


def draw_curves(metrics: Metrics, weights: Mapping[str, float]) -> list[tuple[Chart, str]]:
    """The charts that this run has figures for, each with its picture."""
    logged = dict.fromkeys(key for line in metrics for key in line if line[key] is not None)
    # Where a step has one update, nothing is ever clipped.
    if not any(series(metrics, "clip_fraction").values()):
        logged.pop("clip_fraction", None)
    terms = [
        Chart(f"Term: {name}", f"Before its weight of {weight:g}.", {f"reward/{name}": name})
        for name, weight in weights.items()
        if name != "accuracy"
    ]
    ramped = {f"alpha/{name}": name for name in weights if f"alpha/{name}" in logged}
    terms.append(Chart("Ramped weights", "Each alpha, as it was in that step.", ramped))
    names = {key: key.removeprefix("patterns/") for key in logged if key.startswith("patterns/")}
    patterns = Chart("Patterns", "The share of responses that show each.", names, is_share=True)
    return [
        (chart, svg_uri(plot(chart, metrics)))
        for chart in (*_FIRST, *validation_charts(metrics), _TOTAL, *terms, patterns, *_LAST)
        if logged.keys() & chart.lines
    ]


def plot(chart: Chart, metrics: Metrics) -> Figure:
    figure, axes = new_plot(4.0, 2.5)
    for (key, label), colour in zip(chart.lines.items(), cycle((*COLOURS, GREY))):
        if points := series(metrics, key):
            _draw_line(axes, points, label, colour)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.locator_params(axis="y", nbins=5)
    if chart.is_share or chart.is_bounded:
        axes.set_ylim(-0.03, 1.03)
    if chart.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(chart.lines) > 1 or chart.has_legend:
        widths = sorted((len(label) + LEGEND_MARK for label in chart.lines.values()), reverse=True)
        across = max(n for n in (1, 2, 3, 4) if n == 1 or sum(widths[:n]) <= LEGEND_WIDTH)
        figure.legend(
            loc="outside upper center", ncols=across, frameon=False, handlelength=1, columnspacing=1
        )
    return figure


def _draw_line(axes: Axes, points: Mapping[int, float], label: str, colour: str) -> None:
    """Neighbouring steps of a long run share a point, and a band keeps their extremes in sight."""
    table = np.array(list(points.items()), dtype=float)
    bins = np.array_split(table, math.ceil(len(table) / math.ceil(len(table) / MOST_POINTS)))
    steps, means = np.array([part.mean(axis=0) for part in bins]).T
    marker = "." if len(bins) <= MOST_MARKERS else ""
    axes.plot(steps, means, label=label, color=colour, marker=marker, linewidth=1.3)
    if len(bins) < len(table):
        low, high = np.array([(part[:, 1].min(), part[:, 1].max()) for part in bins]).T
        axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
