"""The one loop of every algorithm: step, validate, log, save."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from common.config.schema import TrainConfig
from common.data.question import Question
from common.tracking.console import progress as progress_bar
from common.tracking.console import say, show_samples, warn
from common.tracking.run_folder import RunFolder
from common.training.backend import Backend
from common.training.checkpoints import ModelStore, Progress
from common.training.schedule import Schedule, questions_of_step
from common.training.steps import Step, StepResult
from common.training.validation import Validator

SAMPLE_DISPLAYS = 4
SHOWN_METRICS = {"reward": "reward/total", "right": "reward/accuracy", "loss": "loss"}


@dataclass
class Loop:
    config: TrainConfig
    questions: Sequence[Question]
    schedule: Schedule
    take_step: Step
    validator: Validator
    backend: Backend
    folder: RunFolder
    store: ModelStore
    progress: Progress
    started: float
    """The clock's reading at which the run would have begun, had it never been interrupted."""

    def run(self) -> dict[str, object]:
        """Trains to the last step, and returns the summary."""
        schedule, progress = self.schedule, self.progress
        self.folder.rewind(progress.step)
        if progress.step == 0 and self.validator.questions:
            progress.accuracy_before = self._validate()["eval/accuracy"]
        with progress_bar("training", schedule.steps, done=progress.step) as bar:
            for step in range(progress.step + 1, schedule.steps + 1):
                metrics = self._advance(step)
                shown = {
                    name: metrics[key] for name, key in SHOWN_METRICS.items() if key in metrics
                }
                bar.set_postfix(shown, refresh=False)
                bar.update()
        self.store.save_model(self.store.final, self.backend.policy, self._timed())
        best = self.store.best_progress()
        return {
            "steps": schedule.steps,
            "seconds": self._timed().seconds,
            "train_questions": len(self.questions),
            "validation_questions": len(self.validator.questions),
            "accuracy_before": progress.accuracy_before,
            "accuracy_after": progress.accuracy,
            "best_accuracy": best and best.accuracy,
            "best_step": best and best.step,
        }

    def _advance(self, step: int) -> dict[str, float]:
        schedule = self.schedule
        size, per_step = len(self.questions), schedule.questions_per_step
        asked = [self.questions[n] for n in questions_of_step(step, size, per_step, schedule.seed)]
        result = self.take_step(step, asked, schedule.updates(step, len(asked)))
        self.progress.step = step
        self._show(step, result)
        metrics = result.metrics
        if self.validator.questions and self._is_due(step, self.config.eval_every):
            metrics = metrics | self._validate()
        self.folder.log_step(step, metrics, result.rollouts)
        if self._is_due(step, self.config.save_every):
            self.store.save_checkpoint(self.backend, self._timed())
        return metrics

    def _validate(self) -> dict[str, float]:
        metrics = self.validator()
        accuracy = self.progress.accuracy = metrics["eval/accuracy"]
        say(
            f"step {self.progress.step}, validation: {accuracy:.1%} right, "
            f"{metrics['eval/format']:.1%} well formatted"
        )
        best = self.store.best_progress()
        if best is None or accuracy > (best.accuracy or 0.0):
            self.store.save_model(self.store.best, self.backend.policy, self._timed())
        return metrics

    def _show(self, step: int, result: StepResult) -> None:
        if result.rollouts and (step - 1) % math.ceil(self.schedule.steps / SAMPLE_DISPLAYS) == 0:
            show_samples(step, result.rollouts)
        if result.metrics.get("response/cut_off") == 1:
            warn(f"In step {step}, every response was cut off. Raise rollout.max_new_tokens.")

    def _is_due(self, step: int, every: int) -> bool:
        return every > 0 and (step % every == 0 or step == self.schedule.steps)

    def _timed(self) -> Progress:
        self.progress.seconds = time.monotonic() - self.started
        return self.progress
