"""The ablation plots of a sweep's table."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from common.plots import COLOURS, GREY, new_plot
from common.reporting.sweep_jobs import Setting, as_number
from common.reporting.sweep_table import TRAINED_ON, Row, Table
from common.statistics import Estimate

WIDTH = 5.6
MOST_LETTERS = 36
MOST_AXIS_LETTERS = 48
BLUE, ORANGE, GREEN = COLOURS[:3]


def draw_plots(table: Table) -> dict[str, Figure]:
    """By their captions. A figure's label names its files."""
    plots = {}
    if any(row.mean for row in table.rows):
        axis = _numeric_key(table)
        caption = "Means with their 95% intervals."
        caption += " Each small dot is a seed." * (not table.by_question)
        plots[caption] = _means(table) if axis is None else _curves(table, axis)
        plots[caption].set_label(f"means_{table.metric.name}")
    if any(row.difference for row in table.rows):
        caption = "Paired differences. An interval that crosses 0 is not distinguishable."
        plots[caption] = _differences(table)
        plots[caption].set_label(f"differences_{table.metric.name}")
    return plots


def add_legend(
    figure: Figure, lines: Sequence[Line2D], names: Sequence[str], keys: Sequence[str]
) -> None:
    """Above the axes. The figure grows by the legend's height, so that the axes keep theirs."""
    columns = max(1, 76 // (max(map(len, names)) + 8))
    title = textwrap.wrap(", ".join(keys), 2 * MOST_LETTERS)
    rows = math.ceil(len(names) / columns) + len(title)
    figure.set_figheight(figure.get_figheight() + 0.19 * rows)
    figure.legend(
        lines,
        names,
        title="\n".join(title),
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        title_fontsize=9,
    )


def name_setting(setting: Setting) -> str:
    name = "".join(letter if letter.isprintable() else " " for letter in ", ".join(setting))
    half = MOST_LETTERS // 2
    return (name or "all runs") if len(name) <= MOST_LETTERS else f"{name[:half]}…{name[-half:]}"


def _numeric_key(table: Table) -> int | None:
    """The position of the key with the most numbers, if the others leave few enough curves."""
    settings = table.sweep.settings
    counts = {
        n: len(set(values))
        for n, values in enumerate(zip(*settings, strict=True))
        if None not in map(as_number, values)
        and len({_without(setting, n) for setting in settings}) <= len(COLOURS)
    }
    return max((n for n in counts if counts[n] > 2), key=counts.__getitem__, default=None)


def _curves(table: Table, axis: int) -> Figure:
    figure, axes = new_plot(WIDTH, _height(table.rows))
    scale, keys = table.metric.scale, table.sweep.keys
    # Evenly spaced, since swept values are as often 1e-6, 1e-5, 1e-4 as 0.2, 0.4, 0.6.
    ticks = sorted(dict.fromkeys(row.setting[axis] for row in table.rows), key=float)
    curves = list(dict.fromkeys(_without(row.setting, axis) for row in table.rows))
    lines = []
    for n, (curve, colour) in enumerate(zip(curves, COLOURS, strict=False)):
        shift = (n - (len(curves) - 1) / 2) * 0.08
        means = [float("nan")] * len(ticks)
        for row in table.rows:
            if _without(row.setting, axis) == curve and row.mean:
                place = ticks.index(row.setting[axis])
                means[place] = row.mean.mean * scale
                seeds = [value * scale for value in row.values.values()]
                axes.plot([place + shift] * len(seeds), seeds, ".", color=colour, alpha=0.4)
                if table.is_trained_on(row):
                    mark = f"  {TRAINED_ON}"
                    axes.text(place + shift, means[place], mark, color=colour, fontsize=8)
                ends = [end * scale for end in row.mean.interval or ()]
                axes.plot([place + shift] * len(ends), ends, "_-", color=colour, linewidth=1)
        places = [place + shift for place in range(len(ticks))]
        lines += axes.plot(places, means, "o-", color=colour)
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel=keys[axis], ylabel=table.metric.title, xlim=(-0.5, len(ticks) - 0.5))
    if len(curves) > 1:
        add_legend(figure, lines, [name_setting(curve) for curve in curves], _without(keys, axis))
    return figure


def _means(table: Table) -> Figure:
    figure, axes = _row_plot(table, table.metric.title)
    for place, row in enumerate(table.rows):
        colour = GREY if row.is_baseline else BLUE
        if not table.by_question:
            seeds = [value * table.metric.scale for value in row.values.values()]
            axes.plot(seeds, [place + 0.2] * len(seeds), ".", color=colour, alpha=0.45)
        _mark(axes, table, place, row.mean, colour)
    return figure


def _differences(table: Table) -> Figure:
    unit = ", in points" if table.metric.direction else ""
    figure, axes = _row_plot(table, f"{table.metric.short_name} minus the baseline's{unit}")
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(table.rows):
        flagged = {1: GREEN, -1: ORANGE, 0: BLUE}[row.sign * table.metric.direction]
        _mark(axes, table, place, row.difference, flagged if row.sign else GREY)
    return figure


def _row_plot(table: Table, label: str) -> tuple[Figure, Axes]:
    figure, axes = new_plot(WIDTH, _height(table.rows))
    names = [
        name_setting(r.setting) + f" ({TRAINED_ON})" * table.is_trained_on(r) for r in table.rows
    ]
    axes.set_yticks(range(len(table.rows)), names)
    keys = textwrap.fill(", ".join(table.sweep.keys), MOST_LETTERS) or "setting"
    axes.set_xlabel(textwrap.fill(label, MOST_AXIS_LETTERS))
    axes.set(ylabel=keys, ylim=(len(table.rows) - 0.5, -0.5))
    axes.grid(False, axis="y")
    return figure, axes


def _mark(axes: Axes, table: Table, place: int, estimate: Estimate | None, colour: str) -> None:
    if estimate is None:
        why, from_left = table.verdict(table.rows[place]), axes.get_yaxis_transform()
        text = axes.text(0.02, place, why, color=GREY, va="center", fontsize=9, transform=from_left)
        text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 2})
        return
    ends = [end * table.metric.scale for end in estimate.interval or ()]
    axes.plot(ends, [place] * len(ends), "|-", color=colour)
    axes.plot(estimate.mean * table.metric.scale, place, "o", color=colour)


def _height(rows: Sequence[Row]) -> float:
    return max(2.6, 0.7 + 0.28 * len(rows))


def _without(setting: Setting, position: int) -> Setting:
    return setting[:position] + setting[position + 1 :]
