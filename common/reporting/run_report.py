"""A training run's report.html, drawn from the files in its folder alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from common.config.load import read_config
from common.errors import UserError
from common.formats import read_versioned
from common.reporting.own_files import write_report
from common.reporting.pages import render_page
from common.reporting.run_curves import MOST_POINTS, draw_curves, series
from common.reporting.run_logs import read_steps, step_zero
from common.reporting.run_payment import REASONS, explain_reward, sentence_status, show_number
from common.reporting.run_rollouts import choose_rollouts
from common.statistics import share_interval
from common.tracking.run_folder import RunFolder


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    detail: str


def write_run_report(folder: Path, output_dir: Path | None = None) -> Path:
    """The run may be unfinished, or still going."""
    if not (folder / "config.yaml").is_file():
        raise UserError(f"{folder} has no config.yaml. Give the output_dir of a training run.")
    read_versioned(folder / "environment.json")
    config = read_config(folder / "config.yaml")
    if config.task.name != "train":
        raise UserError(f"{folder} holds a run of task={config.task.name}. Give a training run.")
    metrics, summary_file = read_steps(folder), folder / "summary.json"
    summary = read_versioned(summary_file) if summary_file.exists() else {}
    # A run from before step_zero.json has those figures only in its summary.
    first = step_zero(summary) | RunFolder(folder).read_step_zero()
    html = render_page(
        "run.html.jinja",
        name=folder.resolve().name,
        config=config,
        settings=(folder / "config.yaml").read_text(encoding="utf-8"),
        is_finished=bool(summary),
        steps=len(metrics),
        headlines=[
            *_accuracies(summary),
            *_sets(summary),
            *_measures(summary),
            _progress(len(metrics), summary),
        ],
        charts=draw_curves([first, *metrics], config.reward.weights) if metrics else [],
        most_points=MOST_POINTS,
        phases=_phase_seconds(metrics),
        speeds=list(series(metrics, "tokens_per_second").values()),
        peaks=list(series(metrics, "memory/peak_gb").values()),
        rollouts=choose_rollouts(folder),
        reasons=REASONS,
        explain_reward=explain_reward,
        sentence_status=sentence_status,
        number=show_number,
    )
    page = (output_dir or folder) / "report.html"
    write_report({page: html.encode()}, folder)
    return page


def _accuracies(summary: Mapping[str, Any]) -> Iterator[Headline]:
    if summary.get("accuracy_before") is None:
        return
    total = summary["validation_questions"]
    for when in ("before", "after"):
        accuracy = summary[f"accuracy_{when}"]
        low, high = share_interval(round(accuracy * total), total)
        detail = f"95% interval {low:.1%} to {high:.1%}, n = {total:,}"
        yield Headline(f"Validation accuracy {when}", f"{accuracy:.1%}", detail)
    best = f"at step {summary['best_step']:,}, kept in best/"
    yield Headline("Best validation accuracy", f"{summary['best_accuracy']:.1%}", best)


def _sets(summary: Mapping[str, Any]) -> Iterator[Headline]:
    for name, figures in summary.get("validation_sets", {}).items():
        detail = f"before and after, n = {figures['questions']:,}"
        yield Headline(f"Accuracy: {name}", _change(figures, "accuracy", ".1%"), detail)


def _measures(summary: Mapping[str, Any]) -> Iterator[Headline]:
    for name, counts in summary.get("measured_questions", {}).items():
        label = f"Measure: {name}" + " (trained on)" * (name in summary["trained_measures"])
        detail = f"before and after, n = {counts['before']:,} and {counts['after']:,}"
        yield Headline(label, _change(summary, name, ".2f"), detail)


def _change(figures: Mapping[str, Any], name: str, form: str) -> str:
    values = (figures[f"{name}_{when}"] for when in ("before", "after"))
    return " → ".join("none" if value is None else format(value, form) for value in values)


def _progress(steps: int, summary: Mapping[str, Any]) -> Headline:
    took = f"the run took {timedelta(seconds=round(summary['seconds']))}" if summary else "so far"
    return Headline("Steps", f"{steps:,}", took)


def _phase_seconds(metrics: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """The mean of each phase of a step, in the order in which they happen."""
    keys = dict.fromkeys(key for line in metrics for key in line if key.startswith("time/"))
    return {
        key.removeprefix("time/"): fmean(series(metrics, key).values())
        for key in keys
        if key != "time/step"
    }
