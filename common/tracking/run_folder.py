"""The files of `output_dir`, and the rules that keep one run from overwriting another."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from filelock import FileLock, Timeout

from common.config.keys import SIZES, differences
from common.config.load import config_to_yaml, read_config
from common.config.schema import Config
from common.config.sections.server import ServerConfig
from common.console import warn
from common.errors import UserError
from common.files import json_line, recover_folder, write_jsonl, write_text
from common.folders import by_step, free_name, remove_saved, step_name
from common.formats import read_versioned, write_versioned
from common.tracking.environment import describe_environment, digest_reward_files
from common.tracking.lineage import LENGTH_KEYS, is_longer
from common.tracking.ownership import endangered_input, written_by

RESULTS = (
    *("metrics.jsonl", "rollouts", "checkpoints", "final", "summary.json"),
    *("scores.jsonl", "questions.jsonl", "predictions.jsonl", "probe.jsonl", "audit.html"),
    # The second is task=check_measures'. Training writes into measured/ before its first step.
    *("measures.jsonl", "measured/start"),
)
# These load no weights, so their results take a moment to compute again and may be replaced.
QUICK_TASKS = ("score", "check", "audit", "report", "plan")
# These change speed, memory or what is kept, but not what is learned.
FREE_TO_CHANGE = (
    "output_dir",
    "dataset.max_skipped",
    # It does change what is learned, but it is how a run goes on once a picture is lost.
    "dataset.leave_out",
    *SIZES,
    "fitted",
    "parallel.offload_optimizer",
    "parallel.workers",
    "model.gradient_checkpointing",
    "model.fused_kernels",
    "model.path",
    "model.trust_remote_code",
    "train.export_dtype",
    "train.max_logprob_gap",
    "train.save_every",
    "train.keep_checkpoints",
    "task.by",
    # Verdicts are kept by the judge's model, so a judge may also be added or changed later.
    *(f"task.judge.{one.name}" for one in fields(ServerConfig)),
    *(f"task.server.{one.name}" for one in fields(ServerConfig) if one.name != "model"),
)
DATA_PATHS = re.compile(
    r"dataset\.((validation_sets\.[^.]+\.)?(path|image_folder)|paths\..*|validation_path)"
)
LOGS = ("rollouts", "checked", "measured")
"""The folders that have a file for a step."""
STEP_ZERO = "step_zero.json"


def is_free_to_change(key: str) -> bool:
    return key in FREE_TO_CHANGE or key.partition(".")[0] == "logger"


def may_differ_in_a_run(key: str) -> bool:
    """Data may move, since inputs.json tells whether it is the same."""
    return is_free_to_change(key) or bool(DATA_PATHS.fullmatch(key))


def list_changes(changes: Mapping[str, tuple[object, object]]) -> str:
    return "".join(f"\n  {key}: {was} then, {now} now" for key, (was, now) in changes.items())


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.start, self.best, self.final = path / "start", path / "best", path / "final"
        self.checkpoints = path / "checkpoints"
        self.plan = path / "plan"
        self.summary_file = path / "summary.json"
        self.metrics_file = path / "metrics.jsonl"
        self.inputs_file = path / "inputs.json"
        self.after_step: Callable[[], None] | None = None

    @property
    def has_results(self) -> bool:
        return any(p.exists() and p.stat().st_size for p in map(self.path.joinpath, RESULTS))

    @property
    def finished_at(self) -> int | None:
        """The last step of a training run that has finished."""
        summary = read_versioned(self.summary_file) if self.summary_file.exists() else {}
        return summary.get("steps")

    def is_extended_by(self, config: Config) -> bool:
        """Whether the config is that of the run in here, but for more steps or epochs."""
        stored = self.path / "config.yaml"
        if not (config.task.name == "train" and self.has_results and stored.exists()):
            return False
        then = read_config(stored)
        changed = {key for key in differences(then, config) if not may_differ_in_a_run(key)}
        if not (changed and changed <= set(LENGTH_KEYS)):
            return False
        return is_longer(then.train, config.train, self.finished_at)

    def log_checked(self, step: int, records: Sequence[Mapping[str, object]]) -> None:
        self._log_records("checked", step, records)

    def log_measured(self, step: int, records: Sequence[Mapping[str, object]]) -> None:
        self._log_records("measured", step, records)

    def _log_records(self, name: str, step: int, records: Sequence[Mapping[str, object]]) -> None:
        (self.path / name).mkdir(exist_ok=True)
        write_jsonl(self.path / name / f"{step_name(step)}.jsonl", records)

    def log_step_zero(self, metrics: Mapping[str, float]) -> None:
        """The validation before training. metrics.jsonl has a line only for each step taken."""
        write_versioned(self.path / STEP_ZERO, {"step": 0, **metrics})

    def read_step_zero(self) -> dict[str, float]:
        stored = read_versioned(file) if (file := self.path / STEP_ZERO).exists() else {}
        return {key: value for key, value in stored.items() if key != "format_version"}

    def rollouts_file(self, step: int) -> Path:
        return self.path / "rollouts" / f"{step_name(step)}.jsonl"

    def write_setup(self, config: Config) -> None:
        environment = describe_environment() | {"reward_files": digest_reward_files(config.reward)}
        if self.has_results and config.task.name not in QUICK_TASKS:
            # What is there stays credited to the code that made it.
            stored = read_versioned(self.path / "environment.json")
            latest = stored.get("resumed", [stored])[-1]
            if not (self.summary_file.exists() or environment.items() <= latest.items()):
                stored["resumed"] = [*stored.get("resumed", []), environment]
            environment = stored
        write_versioned(self.path / "environment.json", environment)
        write_text(self.path / "config.yaml", config_to_yaml(config))

    def log_step(
        self, step: int, metrics: Mapping[str, float], rollouts: Sequence[Mapping[str, object]]
    ) -> None:
        if rollouts:
            (self.path / "rollouts").mkdir(exist_ok=True)
            write_jsonl(self.rollouts_file(step), rollouts)
        with self.metrics_file.open("a", encoding="utf-8") as file:
            file.write(json_line({"step": step, **metrics}))
            # A checkpoint must not outlast a power cut that its log does not.
            file.flush()
            os.fsync(file.fileno())
        if self.after_step:
            self.after_step()

    def amend_last_step(self, metrics: Mapping[str, float]) -> None:
        *earlier, last = self.metrics_file.read_text("utf-8").splitlines(keepends=True)
        write_text(self.metrics_file, "".join([*earlier, json_line(json.loads(last) | metrics)]))

    def rewind(self, step: int) -> None:
        """Forget the steps after this one, which are about to be taken again."""
        recover_folder(self.best)
        if step == 0:
            remove_saved(self.best)
            if self.read_step_zero():
                (self.path / STEP_ZERO).unlink()
        logged = self.metrics_file.read_text("utf-8") if self.metrics_file.exists() else ""
        if (whole_lines := logged.count("\n")) < step:
            raise UserError(
                f"{self.metrics_file} has {whole_lines} of the {step} steps that the checkpoint "
                "has taken. Restore it, or delete checkpoints/ to take them again."
            )
        write_text(self.metrics_file, "".join(logged.splitlines(keepends=True)[:step]))
        for name in LOGS:
            for number, file in by_step(self.path / name, ".jsonl").items():
                if (number > step or step == 0) and file.is_file():
                    file.unlink()

    def discard_start(self) -> None:
        """Any folder of that name would pass for a model, so a user's files there are moved."""
        remove_saved(self.start)
        if self.start.exists():
            self.start.rename(free_name(self.path / "was_in_start"))

    def write_summary(self, summary: Mapping[str, object]) -> None:
        write_versioned(self.summary_file, summary)

    def claim(self, config: Config) -> None:
        """Refuses a folder that holds another run's results, or files that we would write over."""
        way_out = "Choose another output_dir, or delete this one to start afresh."
        if setting := endangered_input(config, self.path):
            raise UserError(
                f"{setting} would be overwritten or added to, since this task writes there. "
                "Choose another output_dir."
            )
        written = written_by(config.task.name)
        if config.task.name == "train" and (self.path / "images").is_file():
            self._refuse_strangers(["images"], "as a file, where a run needs a folder")
        if not (self.path / "environment.json").exists():
            self._refuse_strangers([*written, "start", "best", *RESULTS], "but no run of ours")
            return
        environment = read_versioned(self.path / "environment.json")
        if not (self.path / "config.yaml").exists():
            if self.has_results:
                raise UserError(
                    f"{self.path} holds results but no config.yaml, so their settings are unknown. "
                    "Restore it, or write it again with the run's own command and "
                    f"`--cfg job --resolve > {self.path / 'config.yaml'}`. Otherwise: {way_out}"
                )
            return
        stored = read_config(self.path / "config.yaml")
        makes_way = stored.task.name == "plan" and config.task.name != "plan"
        if makes_way or not self.has_results:
            others = [name for name in written if name not in written_by(stored.task.name)]
            self._refuse_strangers(others, f"that its task={stored.task.name} did not write")
        if makes_way:
            self._set_plan_aside()
            return
        changed = {
            k: v for k, v in differences(stored, config).items() if not may_differ_in_a_run(k)
        }
        if not self.has_results:
            # It failed before its first step, and these may be the settings that mend it.
            if changed:
                self.discard_start()
        elif stored.task.name != config.task.name:
            raise UserError(f"{self.path} holds a run of task={stored.task.name}. {way_out}")
        elif config.task.name not in QUICK_TASKS:
            if is_extended := self.is_extended_by(config):
                self._require_last_checkpoint()
            elif changed:
                branch = f" train.branch_from={self.path} goes on from it in another folder."
                raise UserError(
                    f"{self.path} holds a run with other settings:{list_changes(changed)}\nTo go "
                    f"on with it, give its values and output_dir={self.path}."
                    f"{branch * bool(by_step(self.checkpoints))} Otherwise: {way_out}"
                )
            has_trained = config.task.name == "train" and self.summary_file.exists()
            if (
                has_trained
                and not is_extended
                and stored.dataset.leave_out != config.dataset.leave_out
            ):
                warn(f"{self.path} was finished with another dataset.leave_out. {way_out}")
            if environment["reward_files"] != digest_reward_files(config.reward):
                warn(f"A reward file has changed since the steps in {self.path} were taken.")

    def _require_last_checkpoint(self) -> None:
        if (last := self.finished_at) and last not in by_step(self.checkpoints):
            raise UserError(
                f"{self.path} cannot be extended: it has no checkpoint of its last step, and so "
                "no optimizer. A run saves one unless train.save_every=0. To start a new run from "
                f"its weights, give model.name={self.final} and another output_dir."
            )

    def _refuse_strangers(self, names: Sequence[str], remark: str) -> None:
        for name in names:
            if os.path.lexists(self.path / name):
                raise UserError(
                    f"{self.path} holds {name} {remark}. Choose another output_dir, or move that "
                    "away."
                )

    def _set_plan_aside(self) -> None:
        """A plan makes way for the run that it was made for."""
        if not (self.plan / "environment.json").exists():
            RunFolder(self.plan)._refuse_strangers(written_by("plan"), "but no run of ours")
        if self.plan.is_file():
            self._refuse_strangers(["plan"], "as a file, where its plan needs a folder")
        self.plan.mkdir(exist_ok=True)
        for name in "summary.json", "config.yaml", "environment.json":
            if (self.path / name).exists():
                (self.path / name).replace(self.plan / name)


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
        folder.claim(config)
        yield folder
    finally:
        lock.release()
