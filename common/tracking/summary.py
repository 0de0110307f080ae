"""A finished run in a few lines."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

FILES = {
    "report.html": "curves and rollouts; open it in a browser",
    "final": "the trained model",
    "best": "the model with the best validation accuracy",
    "metrics.jsonl": "a line for each step",
    "rollouts": "every response, with its rewards",
    "checked": "each validation response, with the faults in its reasoning",
    "measured": "each measured validation response, with the evidence",
    "skipped.jsonl": "the questions that were left out, and why",
    "lineage.json": "where the run branched from, or was extended",
    "summary.json": "these figures",
}


def describe_run(summary: Mapping[str, Any], folder: Path) -> str:
    duration = timedelta(seconds=round(summary["seconds"]))
    lines = [f"Trained for {_plural(summary['steps'], 'step')}; the run took {duration}."]
    if summary["accuracy_before"] is not None:
        lines.append(
            f"Validation accuracy on {_plural(summary['validation_questions'], 'question')}: "
            f"{summary['accuracy_before']:.1%} before, {summary['accuracy_after']:.1%} after, "
            f"best {summary['best_accuracy']:.1%} at step {summary['best_step']}."
        )
    for name, figures in summary.get("validation_sets", {}).items():
        asked = _plural(figures["questions"], "question")
        lines.append(f"Accuracy on {asked} of {name}: {_change(figures, 'accuracy')}.")
    if "unfaithful_after" in summary:
        lines.append(
            f"Correct answers with unfaithful reasoning: {_change(summary, 'unfaithful')}."
        )
    lines += _describe_measures(summary)
    lines.append(f"The files are in {folder.resolve()}")
    for name, content in FILES.items():
        if (path := folder / name).exists():
            lines.append(f"  {name + '/' * path.is_dir():<15}{content}")
    return "\n".join(lines)


def _describe_measures(summary: Mapping[str, Any]) -> Iterator[str]:
    for name, counts in summary.get("measured_questions", {}).items():
        mark = " The reward trains on it." * (name in summary["trained_measures"])
        yield (
            f"The measure {name}: {_change(summary, name, '.2f')}, on {counts['before']} and "
            f"{_plural(counts['after'], 'question')}.{mark}"
        )


def _change(figures: Mapping[str, Any], name: str, form: str = ".1%") -> str:
    values = (figures[f"{name}_{when}"] for when in ("before", "after"))
    before, after = ("unknown" if value is None else format(value, form) for value in values)
    return f"{before} before, {after} after"


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
