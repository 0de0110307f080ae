"""A finished run in a few lines."""

from collections.abc import Mapping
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
    if "unfaithful_after" in summary:
        rates = (summary[f"unfaithful_{when}"] for when in ("before", "after"))
        before, after = ("unknown" if rate is None else f"{rate:.1%}" for rate in rates)
        lines.append(f"Correct answers with unfaithful reasoning: {before} before, {after} after.")
    lines.append(f"The files are in {folder.resolve()}")
    for name, content in FILES.items():
        if (path := folder / name).exists():
            lines.append(f"  {name + '/' * path.is_dir():<15}{content}")
    return "\n".join(lines)


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
