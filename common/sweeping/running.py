"""A sweep from start to end: skip what is finished, run the rest, report."""

import shlex
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from textwrap import indent

from common.config.schema import Config
from common.config.sections.logger import SUMMARISED_TASKS
from common.console import say, warn
from common.data.datasets import load_for_task
from common.data.question import Question
from common.errors import Stopped, UserError
from common.parallel.signals import raising_on_sigterm
from common.sweeping.plan import Job, Sweep, is_finished, write_listing
from common.tracking.inputs import hold_to_questions
from common.tracking.run_folder import open_run_folder

Launch = Callable[[Sequence[Job]], Iterator[str | None]]


def run_sweep(sweep: Sweep, launch: Launch) -> None:
    failures = {job.title: job.refusal for job in sweep.jobs if job.refusal}
    if len(failures) == len(sweep.jobs):
        raise UserError(sweep.jobs[0].refusal)
    # A plan is read on the console, so it is made again.
    lasting = (job for job in sweep.jobs if job.config and job.config.task.name != "plan")
    finished = [job for job in lasting if is_finished(job.folder)]
    pending = [job for job in sweep.jobs if job.config and job not in finished]
    write_listing(sweep)
    _check_finished(job.config for job in finished if job.config)

    again = f"This command skips finished jobs and resumes the others:\n  {sweep.command}"
    say(f"The sweep is in {sweep.folder.resolve()}")
    say(f"Jobs: {len(sweep.jobs)}, of which {len(finished)} finished earlier. {again}")
    if failures:
        warn(f"These jobs cannot run, and count as failed:{_list(failures)}")
    try:
        with raising_on_sigterm():
            for job, reason in zip(pending, launch(pending) if pending else (), strict=True):
                if reason is not None:
                    failures[job.title] = reason
    except KeyboardInterrupt as stop:
        number = stop.signal_number if isinstance(stop, Stopped) else signal.SIGINT
        raise Stopped(f"The sweep was stopped. {again}", number) from None
    except UserError as error:
        _report(sweep)
        raise UserError(f"{error}\n{again}") from error
    _report(sweep)
    if failures:
        count = f"{len(failures)} of {len(sweep.jobs)} jobs failed"
        raise UserError(f"{count}:{_list(failures)}\n{again}")
    say(f"Every job has finished. They are in {sweep.folder.resolve()}")


def _check_finished(configs: Iterable[Config]) -> None:
    """Refuses results that other settings, weights or questions made."""
    questions: dict[str, list[Question]] = {}
    for config in configs:
        with open_run_folder(config) as folder:
            if folder.inputs_file.exists():
                rows = config.dataset, config.train.validation_limit, config.prompt.row_system
                data = repr((config.task.name, *rows))
                if data not in questions:
                    questions[data] = load_for_task(config).questions
                hold_to_questions(folder, config, questions[data])


def _list(failures: Mapping[str, str]) -> str:
    return "".join(f"\n  {title}\n{indent(why, '    ')}" for title, why in failures.items())


def _report(sweep: Sweep) -> None:
    if any(sweep.folder.glob("*/wandb/offline-run-*")):
        runs = f"{shlex.quote(str(sweep.folder.resolve()))}/*/wandb/latest-run"
        say(f"To upload the sweep's offline W&B runs: wandb sync {runs}")
    if any(job.config and job.config.task.name in SUMMARISED_TASKS for job in sweep.jobs):
        # The plotting library takes seconds to import.
        from common.reporting.sweep_report import write_sweep_report

        try:
            write_sweep_report(sweep.folder)
        except UserError as error:
            warn(f"There is no new report. {error}")
        except Exception as error:  # The jobs are done, and no page is worth their exit status.
            warn(
                f"The report could not be made: {type(error).__name__}: {error}. "
                f"To try again: task=report input={sweep.folder}"
            )
