"""The one loop of every algorithm: step, validate, log, save."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from common.config.schema import TrainConfig
from common.console import progress as progress_bar
from common.console import say, say_from_handler, show_samples, warn
from common.data.question import Question
from common.errors import CannotWrite, Stopped, UserError
from common.formats import MODEL_NOTE, read_versioned
from common.memory.shortage import OutOfMemory, drop_frames, memory_for
from common.parallel.signals import deferring_signals
from common.parallel.watchdog import Abandoned
from common.parallel.world import World
from common.tracking.metrics import PEAK_MEMORY
from common.tracking.run_folder import RunFolder
from common.tracking.thumbnails import illustrate
from common.training.attempt import is_mid_step
from common.training.backend import Backend
from common.training.checkpoints import Checkpoints, Progress
from common.training.rescue import describe_fate, release_memory
from common.training.saving import export_model
from common.training.schedule import Schedule, questions_of_step, with_stand_ins
from common.training.steps import Step, StepResult, Supply
from common.training.symptoms import Symptoms
from common.training.validation import Validator

SAMPLE_DISPLAYS = 4
SHOWN_METRICS = {"reward": "reward/total", "right": "reward/accuracy", "loss": "loss"}
STOPPING = "Finishing this step, then saving and stopping. Ctrl-C again stops at once."


@dataclass
class Loop:
    config: TrainConfig
    questions: Sequence[Question]
    schedule: Schedule
    take_step: Step
    validator: Validator
    backend: Backend
    world: World
    folder: RunFolder
    checkpoints: Checkpoints
    progress: Progress
    started: float
    """The clock's reading at which the run would have begun, had it never been interrupted."""
    left_out: Collection[str] = ()
    """Ids of questions that keep their places in the order, and are not asked."""
    max_rounds: int = 1
    """The batches of questions that a step may take."""
    _saved_step: int = field(default=0, init=False)
    _logged_step: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._symptoms = Symptoms(self.schedule.steps)
        self._gaps = {n for n, asked in enumerate(self.questions) if asked.id in self.left_out}

    def run(self) -> dict[str, object]:
        """Trains to the last step, and returns the summary."""
        self._saved_step = self._logged_step = self.progress.step
        try:
            # Steps and validation name their own phases.
            with memory_for("saving"):
                return self._run()
        except CannotWrite:
            raise
        except Exception as error:
            failure = _lightened(error)
        hindrance = self._rescue(failure)
        fate = describe_fate(self._logged_step, self._saved_step, hindrance)
        if isinstance(failure, Abandoned):
            raise Stopped(f"{failure} {fate}".strip(), failure.signal_number)
        if isinstance(failure, UserError):
            failure.outcome = f"{failure.outcome} {fate}".strip()
        elif fate:
            failure.add_note(fate)
        raise failure

    def _run(self) -> dict[str, object]:
        progress = self.progress
        self.world.on_main(lambda: self.folder.rewind(progress.step))
        if progress.step == 0 and self.validator.has_questions:
            progress.before = self._validate()
            self.world.on_main(lambda: self.folder.log_step_zero(_as_metrics(progress.before)))
        elif self.validator.has_questions and not progress.after:
            owed = _as_metrics(self._validate())
            self.world.on_main(lambda: self.folder.amend_last_step(owed))
        self._train()
        self._export(self.folder.final, {"step": progress.step})
        best = self._best()
        return {
            "steps": self.schedule.steps,
            "seconds": self._timed().seconds,
            "train_questions": len(self.questions) - len(self._gaps),
            **self.validator.summarize(progress.before, progress.after),
            "best_accuracy": best.get("accuracy"),
            "best_step": best.get("step"),
        }

    def _train(self) -> None:
        done, steps = self.progress.step, self.schedule.steps
        taken = done + self.progress.extra_rounds
        numbers = range(taken + 1, taken + (steps - done) * self.max_rounds + 1)
        with (
            deferring_signals(lambda: say_from_handler(STOPPING)) as stop,
            progress_bar("training", steps, done) as bar,
            self.backend.policy.codec.reading_ahead(map(self._questions_of, numbers)) as batches,
        ):
            remaining = iter(batches)
            for step in range(done + 1, steps + 1):
                supply = Supply(islice(remaining, self.max_rounds - 1), self.schedule)
                metrics = self._advance(step, next(remaining), supply)
                shown = {
                    name: metrics[key] for name, key in SHOWN_METRICS.items() if key in metrics
                }
                bar.set_postfix(shown, refresh=False)
                bar.update()
                if is_saved := self._is_due(step, self.config.save_every):
                    self._save()
                # A signal reaches the workers at different moments, and they must stop as one.
                if signal_number := max(self.world.gather(stop.signal_number)):
                    if not is_saved:
                        self._save()
                    message = f"Saved and stopped after step {step}. The same command goes on."
                    raise Stopped(message, signal_number)

    def _questions_of(self, batch: int) -> list[Question]:
        schedule = self.schedule
        size, per_step = len(self.questions), schedule.questions_per_step
        numbers = questions_of_step(batch, size, per_step, schedule.seed)
        return [self.questions[n] for n in with_stand_ins(numbers, self._gaps, size)]

    def _advance(self, step: int, asked: Sequence[Question], supply: Supply) -> dict[str, float]:
        result = self.take_step(step, asked, self.schedule.updates(step, len(asked)), supply)
        self.progress.step = step
        self.progress.extra_rounds += result.rounds - 1
        self._show(step, result)
        metrics = dict(result.metrics)
        failure: Exception | None = result.survived
        if PEAK_MEMORY in metrics:
            metrics[PEAK_MEMORY] = max(self.world.gather(metrics[PEAK_MEMORY]))
        if self.validator.has_questions and self._is_due(step, self.config.eval_every):
            try:
                metrics |= _as_metrics(self._validate())
            except Exception as error:
                if not self._can_save_after(error):
                    raise
                _lightened(error)
                failure = failure or error
                # A checkpoint without these figures tells the next start to validate first.
                self.progress.after = {}
                # W&B keeps a step's first values, so it gets this line once that is whole.
                self.folder.after_step = None
        self.world.on_main(lambda: self._log(metrics, result.rollouts, result.questions or asked))
        self._logged_step = step
        if failure:
            raise failure
        return metrics

    def _save(self) -> None:
        self.checkpoints.save(self.backend, self._timed())
        self._saved_step = self.progress.step

    def _can_save_after(self, failure: Exception) -> bool:
        """A checkpoint takes all the workers, and none can be called out of a collective."""
        is_shared = isinstance(failure, UserError) and failure.is_shared
        return is_shared or not self.backend.policy.in_lockstep

    def _rescue(self, failure: Exception) -> str:
        """Saves the finished steps, or returns why that cannot be done."""
        if self._saved_step == self._logged_step:
            return ""
        if not self._can_save_after(failure):
            return "ZeRO's workers were in the middle of an exchange"
        if is_mid_step(failure) or self._logged_step != self.progress.step:
            return "the weights hold a part of the next step"
        try:
            with deferring_signals(lambda: None), memory_for("saving"):
                release_memory(self.validator.engine, self.backend)
                self._save()
        except OutOfMemory:
            return "saving ran out of memory too"
        except Exception as error:  # After an error of the GPU's, every later call fails.
            return f"saving failed too ({error})"
        return ""

    def _log(
        self,
        metrics: Mapping[str, float],
        rollouts: Sequence[Mapping[str, object]],
        asked: Sequence[Question],
    ) -> None:
        rollouts = illustrate(rollouts, asked, self.folder.path)
        self.folder.log_step(self.progress.step, metrics, rollouts)

    @memory_for("validation")
    def _validate(self) -> dict[str, float]:
        validation, step = self.validator.validate(), self.progress.step
        figures = self.progress.after = validation.figures
        for heading, shown in self.validator.describe(figures):
            say(f"step {step}, {heading}: {shown}")
        if validation.checked:
            self.world.on_main(lambda: self.folder.log_checked(step, validation.checked))
        if validation.measured:
            self.world.on_main(lambda: self.folder.log_measured(step, validation.measured))
        accuracy = figures.get("accuracy")
        if accuracy is not None and accuracy > self._best().get("accuracy", -1):
            self._export(self.folder.best, {"step": step, "accuracy": accuracy})
        return figures

    def _export(self, path: Path, note: Mapping[str, object]) -> None:
        export_model(path, self.backend.policy, self.world, note, self.config.export_dtype)

    def _best(self) -> dict[str, Any]:
        """Read from best/ itself, which may be newer than the checkpoint a run resumed from."""
        note = self.folder.best / MODEL_NOTE
        return self.world.on_main(lambda: read_versioned(note) if note.exists() else {})

    def _show(self, step: int, result: StepResult) -> None:
        if result.rollouts and (step - 1) % math.ceil(self.schedule.steps / SAMPLE_DISPLAYS) == 0:
            show_samples(step, result.rollouts)
        for symptom in self._symptoms.after(step, result):
            warn(symptom)

    def _is_due(self, step: int, every: int) -> bool:
        return every > 0 and (step % every == 0 or step == self.schedule.steps)

    def _timed(self) -> Progress:
        self.progress.seconds = time.monotonic() - self.started
        return self.progress


def _lightened(error: Exception) -> Exception:
    if isinstance(error, OutOfMemory):
        drop_frames(error)
    return error


def _as_metrics(figures: Mapping[str, float]) -> dict[str, float]:
    return {f"eval/{name}": value for name, value in figures.items()}
