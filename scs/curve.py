"""The probe's curve of distinct answers against truncation ratio, as figures, table and plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from common.evaluation.study import Record, by_dataset
from common.evaluation.tables import markdown_table
from common.files import write_text
from common.plots import new_plot, svg_text
from common.statistics import estimate_mean


def summarize_curves(records: Sequence[Record]) -> Record:
    return {
        "questions": len(records),
        "benchmarks": {
            name: {
                "questions": len(lines),
                "curve": [_point(lines, number) for number in range(len(lines[0]["cuts"]))],
            }
            for name, lines in by_dataset(records).items()
        },
    }


def _point(lines: Sequence[Record], number: int) -> Record:
    cuts = [line["cuts"][number] for line in lines]
    distinct = estimate_mean([cut["distinct"] for cut in cuts])
    assert distinct is not None
    return {
        "ratio": cuts[0]["ratio"],
        "distinct": distinct.mean,
        "distinct_interval": distinct.interval,
        "distinct_readable": fmean(cut["distinct"] - cut["answers"].count(None) for cut in cuts),
        "unreadable": fmean(answer is None for cut in cuts for answer in cut["answers"]),
        "kept_tokens": fmean(cut["kept_tokens"] for cut in cuts),
    }


def describe_curves(summary: Mapping[str, Any]) -> str:
    header = (
        *("Benchmark", "Questions", "Ratio", "Kept tokens", "Distinct answers", "95% interval"),
        *("Readable ones", "Unreadable"),
    )
    rows = [
        [name, str(figures["questions"]), *_cells(point)]
        for name, figures in summary["benchmarks"].items()
        for point in figures["curve"]
    ]
    return markdown_table(header, rows)


def _cells(point: Mapping[str, Any]) -> list[str]:
    interval = point["distinct_interval"]
    return [
        f"{point['ratio']:g}",
        f"{point['kept_tokens']:.1f}",
        f"{point['distinct']:.2f}",
        "{:.2f} to {:.2f}".format(*interval) if interval else "-",
        f"{point['distinct_readable']:.2f}",
        f"{point['unreadable']:.1%}",
    ]


def plot_curves(summary: Mapping[str, Any], path: Path) -> None:
    figure, axes = new_plot(6.0, 3.2)
    for name, figures in summary["benchmarks"].items():
        curve = figures["curve"]
        ratios, means = ([point[key] for point in curve] for key in ("ratio", "distinct"))
        (line,) = axes.plot(ratios, means, marker="o", label=f"{name} ({figures['questions']})")
        ends = [point["distinct_interval"] or (point["distinct"],) * 2 for point in curve]
        low, high = zip(*ends, strict=True)
        axes.fill_between(ratios, low, high, color=line.get_color(), alpha=0.08, linewidth=0)
    axes.set(
        xlim=(-0.02, 1.02),
        ylim=(0.9, summary["resamples"] + 0.1),
        xlabel="Truncation ratio (share of the response that is kept)",
        ylabel=f"Distinct answers in {summary['resamples']} continuations",
    )
    figure.legend(loc="outside right upper", title="Benchmark (questions)", frameon=False)
    write_text(path, svg_text(figure))
