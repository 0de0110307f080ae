"""A sweep's training curves: a line for each setting, and a band over its seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, product

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from common.plots import COLOURS, new_plot
from common.reporting.run_curves import MOST_MARKERS, MOST_POINTS
from common.reporting.sweep_jobs import MEASURE_CURVES, Setting, Sweep
from common.reporting.sweep_plots import WIDTH, add_legend, name_setting
from common.reporting.sweep_table import TRAINED_ON, Metric, metric_named

CAPTIONS = {
    "eval/accuracy": "Validation accuracy.",
    "eval/unfaithful": "Unfaithful reasoning, as a share of the correct validation answers.",
    "eval/sampled_unfaithful": "The same share, of responses that are sampled and not greedy.",
    "reward/accuracy": "Accuracy of the training samples.",
    "reward/total": "Total reward. Settings with other terms or weights have other scales.",
}
DASHES = ("-", "--", ":", "-.")


@dataclass(frozen=True)
class Band:
    steps: NDArray[np.float64]
    values: NDArray[np.float64]
    """Of shape [seeds, steps]."""
    is_finished: bool


def draw_training(sweep: Sweep, metrics: Sequence[Metric]) -> dict[str, Figure]:
    """By their captions: the tables' metrics, where steps log them, and the usual ones."""
    usual = [*CAPTIONS, *["loss"] * ("reward/total" not in sweep.logged)]
    captions = CAPTIONS | {
        MEASURE_CURVES + name: f"The measure {name}. Higher is more faithful."
        for name in sweep.measures
    }
    plots = {}
    for key in dict.fromkeys([*(metric.name for metric in metrics), *usual, *captions]):
        bands = {setting: band_of(sweep, setting, key) for setting in sweep.settings}
        if any(bands.values()):
            caption = captions.get(key, f"{key}, step by step.")
            plots[caption] = _plot(sweep, metric_named(sweep, key), bands)
    return plots


def band_of(sweep: Sweep, setting: Setting, key: str) -> Band | None:
    """Over the steps that all its seeds have, or a seed that ends would look like a jump."""
    jobs = [job for job in sweep.jobs if job.setting == setting and job.history.get(key)]
    finished = [job for job in jobs if not job.problem]
    curves = [job.history[key] for job in finished or jobs]
    steps = sorted(set.intersection(*map(set, curves))) if curves else []
    if not steps:
        return None
    table = np.array([steps, *([curve[step] for step in steps] for curve in curves)], dtype=float)
    points = math.ceil(len(steps) / math.ceil(len(steps) / MOST_POINTS))
    means = np.array([part.mean(axis=1) for part in np.array_split(table, points, axis=1)]).T
    return Band(means[0], means[1:], bool(finished))


def _plot(sweep: Sweep, metric: Metric, bands: dict[Setting, Band | None]) -> Figure:
    figure, axes = new_plot(WIDTH, 2.7)
    figure.set_label(f"curves_{metric.name}")
    lines, names = [], []
    # A setting without a curve keeps its turn, so that each has one look in all the figures.
    for (setting, band), (dash, colour) in zip(bands.items(), cycle(product(DASHES, COLOURS))):
        if band is None:
            continue
        values = band.values * metric.scale
        low, high = values.min(axis=0), values.max(axis=0)
        if len(band.steps) > 1:
            axes.fill_between(band.steps, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            axes.vlines(band.steps, low, high, color=colour, alpha=0.25, linewidth=6)
        marker = "." if len(band.steps) <= MOST_MARKERS else ""
        lines += axes.plot(
            band.steps, values.mean(axis=0), color=colour, linestyle=dash, marker=marker
        )
        seeds = f"{len(values)} seed{'s' * (len(values) > 1)}"
        seeds += ", unfinished" * (not band.is_finished)
        seeds += f", {TRAINED_ON}" * sweep.is_trained_on(setting, metric.measure)
        names.append(f"{name_setting(setting)} ({seeds})")
    axes.set(xlabel="step", ylabel=metric.title)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    add_legend(figure, lines, names, sweep.keys)
    return figure
