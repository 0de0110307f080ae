"""Hands a sweep's jobs to Hydra's launcher: one after another here, or all at once to submitit."""

from collections.abc import Iterator, Sequence
from contextlib import chdir
from functools import partial

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from common.console import say
from common.errors import UserError
from common.launch.process import run_apart
from common.sweeping.plan import Job, Sweep


def launch_jobs(
    context: HydraContext, master: DictConfig, sweep: Sweep, jobs: Sequence[Job]
) -> Iterator[str | None]:
    """For each job, why it failed, or None."""
    # The launcher composes each job anew from these overrides, and makes the folder they name.
    master.hydra.sweep.dir = str(sweep.folder)
    quoted = QuotedString(str(sweep.folder), Quote.single).with_quotes()
    master.hydra.overrides.hydra.append(f"hydra.sweep.dir={quoted}")
    launcher = Plugins.instance().instantiate_launcher(context, partial(_run_job, jobs), master)
    name = master.hydra.runtime.choices["hydra/launcher"]
    if name == "basic":
        for number, job in enumerate(jobs):
            yield launcher.launch([job.overrides], number)[0].return_value
        return
    logs = master.hydra.launcher.get("submitit_folder", sweep.folder)
    say(f"Handing the jobs to {name}, and waiting. Their output goes to {logs}.")
    try:
        returns = launcher.launch([job.overrides for job in jobs], 0)
    except Exception as error:
        # Each launcher has its own errors, and raises the first without waiting for other jobs.
        raise UserError(f"{name} gave up, and its other jobs may go on: {error}") from error
    except KeyboardInterrupt:
        say(f"Jobs that {name} has started may go on. On Slurm, scancel ends them.")
        raise
    yield from (returned.return_value for returned in returns)


def _run_job(jobs: Sequence[Job], composed: DictConfig) -> str | None:
    hydra = HydraConfig.get()
    job = jobs[hydra.job.num]
    assert job.config is not None
    say(f"\n== Job {hydra.job.num + 1} of {len(jobs)}: {job.title}")
    # hydra.job.chdir must not change what the user's relative paths mean.
    with chdir(hydra.runtime.cwd):
        return run_apart(job.config)
