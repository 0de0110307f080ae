"""`logger=wandb`: W&B mirrors the run's folder, which stays the record whatever W&B does."""

import json
import os
import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml

from common.config.load import config_to_yaml
from common.config.schema import Config
from common.console import say, warn
from common.formats import read_versioned, write_versioned
from common.tracking.run_folder import RunFolder
from common.tracking.wandb_table import rollout_table

# By default the client waits for ever at the end of a run whose uploads cannot get through.
FINISH_SECONDS = 300


@contextmanager
def mirrored(config: Config, folder: RunFolder) -> Iterator[None]:
    """For the main worker. The W&B run is closed however the block ends."""
    if config.logger.name != "wandb":
        yield
        return
    mirror = _Mirror(config, folder)
    mirror.attempt(mirror.open)
    folder.after_step = lambda: mirror.attempt(mirror.send_steps)
    exit_code = 1
    try:
        yield
        mirror.attempt(mirror.send_steps)
        mirror.attempt(mirror.send_summary)
        exit_code = 0
    finally:
        folder.after_step = None
        mirror.close(exit_code)


class _Mirror:
    def __init__(self, config: Config, folder: RunFolder) -> None:
        self.config, self.folder = config, folder
        self.run: Any = None
        self.has_failed = False
        self.steps_sent = 0
        self.lacks_step_zero = True

    def attempt(self, action: Callable[[], None]) -> None:
        if self.has_failed:
            return
        try:
            action()
        except Exception as error:
            self.has_failed = True
            warn(f"W&B failed: {error!r}. The run goes on without it, and writes all its files.")

    def open(self) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        mode = wandb.setup(wandb.Settings(silent=True)).settings.mode
        if mode not in ("offline", "dryrun", "disabled"):
            try:
                if wandb.login(prompt=False, verify=False):
                    self.run = self._start(mode="online", resume="allow")
                else:
                    say("W&B has no login here, so it runs offline. `wandb login` sets one up.")
            except Exception as error:
                warn(f"W&B cannot start online, so it runs offline: {error}")
        # Offline it is not told to resume: each attempt's file holds the run from its first step.
        self.run = self.run or self._start(mode="disabled" if mode == "disabled" else "offline")
        # W&B keeps the first values of a step that is taken again.
        self.steps_sent = max(self.run.step - 1, 0)
        self.lacks_step_zero = self.run.step == 0
        self.run.define_metric("*", step_metric="step")
        if not self.run.offline and not self.run.disabled:
            say(f"W&B shows this run at {self.run.url}")

    def _start(self, **mode: str) -> Any:
        import wandb

        logger = self.config.logger
        return wandb.init(
            id=self._run_id(),
            name=self.folder.path.resolve().name,
            project=logger.project,
            group=logger.group,
            job_type=logger.job_type,
            config=yaml.safe_load(config_to_yaml(self.config)),
            dir=self.folder.path.resolve(),
            # Capturing the console would put the client in the way of every print.
            settings=wandb.Settings(console="off", finish_timeout=FINISH_SECONDS),
            **mode,
        )

    def _run_id(self) -> str:
        """Drawn once and kept in the folder, so a deleted folder starts a new run there too."""
        note = self.folder.path / "wandb.json"
        if not note.exists():
            write_versioned(note, {"id": uuid.uuid4().hex[:12]})
        return str(read_versioned(note)["id"])

    def send_steps(self) -> None:
        """Every step that W&B lacks, with the rollouts of the newest."""
        if self.lacks_step_zero and (first := self.folder.read_step_zero()):
            self.run.log(first, step=0, commit=True)
        self.lacks_step_zero = False
        file = self.folder.metrics_file
        lines = file.read_text("utf-8").splitlines() if file.exists() else []
        for line in lines[self.steps_sent :]:
            metrics = {key: value for key, value in json.loads(line).items() if value is not None}
            step = self.steps_sent = metrics["step"]
            if step == len(lines) and (table := rollout_table(self.folder, step)) is not None:
                metrics["rollouts"] = table
            self.run.log(metrics, step=step, commit=True)

    def send_summary(self) -> None:
        summary = read_versioned(self.folder.summary_file)
        del summary["format_version"]
        self.run.summary.update(summary)

    def close(self, exit_code: int) -> None:
        if self.run is None:
            return
        import wandb

        if self.run.offline:
            newest = shlex.quote(str(self.folder.path.resolve() / "wandb" / "latest-run"))
            say(f"W&B ran offline. To upload this run: wandb sync {newest}")
        try:
            self.run.finish(exit_code)
        except Exception as error:
            warn(f"W&B could not close its run: {error!r}.")
        # A job of a sweep ends without the exit handler that would end the client's own process.
        # If that process has died, this call would exit ours.
        with suppress(Exception, SystemExit):
            wandb.teardown(exit_code)
