"""What each task writes into `output_dir`, so that it is never an input or a file of the user's."""

from collections.abc import Iterator
from pathlib import Path

from common.config.schema import Config

_SETUP = ("config.yaml", "environment.json")
_STUDY = ("summary.json", "skipped.jsonl", "results.md")
_WRITTEN = {
    "train": (
        *("metrics.jsonl", "rollouts", "checked", "start", "checkpoints", "best", "final"),
        *("summary.json", "skipped.jsonl", "report.html", "measured", "step_zero.json"),
        "judge.jsonl",
    ),
    "eval": (*_STUDY, "predictions.jsonl", "replies.jsonl"),
    "probe": (*_STUDY, "probe.jsonl", "probe.svg"),
    "faithfulness": (*_STUDY, "measures.jsonl", "report.html", "judge.jsonl", "before", "after"),
    "check_measures": (*_STUDY, "start", "measured"),
    "check": ("summary.json", "skipped.jsonl", "questions.jsonl", "overlap.jsonl"),
    "score": ("scores.jsonl",),
    "audit": ("summary.json", "audit.html", "drawn.jsonl", "judge.jsonl"),
    "plan": ("summary.json",),
}


def written_by(task: str) -> tuple[str, ...]:
    """Less the files that carry our format version, which are refused when they are read."""
    return *_SETUP, *_WRITTEN.get(task, ())


def endangered_input(config: Config, folder: Path) -> str | None:
    """The first setting whose file the task would write over, or add its own files to."""
    written = [(folder / name).resolve() for name in written_by(config.task.name)]
    for key, name in _inputs(config):
        path = Path(name).expanduser().resolve()
        # Every table in such a folder is read as questions, and ours would be too.
        is_data_folder = key == "dataset.path" and config.dataset.name == "file"
        is_data_folder |= key.rpartition(".")[0] == "dataset.validation_sets"
        if any(map(path.is_relative_to, written)) or (is_data_folder and path == folder.resolve()):
            return f"{key}={name}"
    return None


def _inputs(config: Config) -> Iterator[tuple[str, str]]:
    dataset, task = config.dataset, config.task
    named = {
        "model.name": config.model.name if Path(config.model.name).expanduser().exists() else None,
        "train.branch_from": config.train.branch_from if task.name == "train" else None,
        "dataset.path": dataset.path,
        "dataset.validation_path": dataset.validation_path,
        "dataset.image_folder": dataset.image_folder,
        "task.marks": task.marks,
        "task.other_marks": task.other_marks,
        **{f"dataset.paths.{name}": path for name, path in dataset.paths.items()},
        **{f"dataset.validation_sets.{n}": one.path for n, one in dataset.validation_sets.items()},
        **{
            f"dataset.validation_sets.{name}.image_folder": one.image_folder
            for name, one in dataset.validation_sets.items()
        },
        **{f"task.against.{name}": path for name, path in task.against.items()},
    }
    yield from ((key, path) for key, path in named.items() if path)
    yield from (("input", str(path)) for path in config.inputs)
