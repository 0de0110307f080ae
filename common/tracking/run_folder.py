"""The files of `output_dir`, and the rules that keep one run from overwriting another."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from common.config.keys import differences
from common.config.load import config_to_yaml, read_config
from common.config.schema import Config
from common.errors import UserError
from common.tracking.environment import describe_environment
from common.tracking.files import json_line, write_json, write_jsonl, write_text

FORMAT_VERSION = 1
RESULTS = (
    "metrics.jsonl",
    "rollouts",
    "checkpoints",
    "final",
    "best",
    "summary.json",
    "scores.jsonl",
)
# These change speed, memory or what is kept, but not what is learned.
FREE_TO_CHANGE = (
    "output_dir",
    "engine.batch_tokens",
    "model.gradient_checkpointing",
    "train.micro_batch_tokens",
    "train.max_logprob_gap",
    "train.save_every",
    "train.keep_checkpoints",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary_file = path / "summary.json"
        self._metrics_file = path / "metrics.jsonl"

    def write_setup(self, config: Config) -> None:
        environment = {"format_version": FORMAT_VERSION, **describe_environment()}
        write_json(self.path / "environment.json", environment)
        write_text(self.path / "config.yaml", config_to_yaml(config))

    def log_step(
        self, step: int, metrics: Mapping[str, float], rollouts: Sequence[Mapping[str, object]]
    ) -> None:
        if rollouts:
            (self.path / "rollouts").mkdir(exist_ok=True)
            write_jsonl(self.path / "rollouts" / f"step_{step:06d}.jsonl", rollouts)
        with self._metrics_file.open("a", encoding="utf-8") as file:
            file.write(json_line({"step": step, **metrics}))

    def rewind(self, step: int) -> None:
        """Forget the steps after this one, which are about to be taken again."""
        logged = self._metrics_file.read_text("utf-8") if self._metrics_file.exists() else ""
        write_text(self._metrics_file, "".join(logged.splitlines(keepends=True)[:step]))
        for file in self.path.glob("rollouts/step_*.jsonl"):
            if int(file.stem.removeprefix("step_")) > step:
                file.unlink()

    def write_summary(self, summary: Mapping[str, object]) -> None:
        write_json(self.summary_file, {"format_version": FORMAT_VERSION, **summary})

    def check_is_ours(self, config: Config) -> None:
        way_out = "Choose another output_dir, or delete this one to start afresh."
        if not (self.path / "environment.json").exists():
            taken = [name for name in ("config.yaml", *RESULTS) if (self.path / name).exists()]
            if taken:
                raise UserError(f"{self.path} holds {taken[0]} but no run of ours. {way_out}")
            return
        read_versioned(self.path / "environment.json")
        results = [self.path / name for name in RESULTS]
        if not any(path.exists() and path.stat().st_size for path in results):
            return
        stored = read_config(self.path / "config.yaml")
        if stored.task.name != config.task.name:
            raise UserError(f"{self.path} holds a run of task={stored.task.name}. {way_out}")
        changed = [
            f"\n  {key}: {was} then, {now} now"
            for key, (was, now) in differences(stored, config).items()
            if key not in FREE_TO_CHANGE
        ]
        # Scores take a moment to compute again, so new ones may replace them.
        if changed and config.task.name != "score":
            raise UserError(
                f"{self.path} holds a run with other settings:{''.join(changed)}\n{way_out}"
            )


@contextmanager
def open_run_folder(config: Config) -> Iterator[RunFolder]:
    folder = RunFolder(Path(config.output_dir).expanduser())
    lock = FileLock(folder.path / ".lock", blocking=False)
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is using {folder.path}. Choose another output_dir.") from None
    except OSError as error:
        raise UserError(f"output_dir={config.output_dir} cannot be written: {error}") from error
    try:
        folder.check_is_ours(config)
        yield folder
    finally:
        lock.release()


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged or not ours: {error!r}") from error
    if is_newer:
        raise UserError(
            f"{path} has format version {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade faithful-rl."
        )
    return record
