"""The recipes of docs/clusters.md, against what submitit does with their values."""

import re
import signal
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.conftest import skip_outside_ci
from tests.helpers import ROOT

PAGE = (ROOT / "docs/clusters.md").read_text("utf-8")
RECIPE = {key: int(value) for key, value in re.findall(r"hydra\.launcher\.(\w+)=(\d+)", PAGE)}
SHORTEST = int(re.search(r"`timeout_min` of (\d+) or more", PAGE)[1])
# Slurm may warn a minute early, and submitit's clock starts once Python is up.
EARLY_SECONDS = 180


@pytest.fixture
def is_requeued_unsaved(tmp_path):
    if not find_spec("submitit"):
        skip_outside_ci("the `slurm` extra is not installed")
    from hydra_plugins.hydra_submitit_launcher.config import SlurmQueueConf
    from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
    from submitit.core.job_environment import SignalHandler
    from submitit.core.utils import DelayedSubmission, UncompletedJobError

    def warn_job(**changes):
        settings = SlurmQueueConf(**RECIPE | changes)
        job, slurm = DelayedSubmission(SlurmLauncher()), Mock(global_rank=0)
        job.set_timeout(settings.timeout_min, settings.max_num_timeout)
        handler = SignalHandler(slurm, SimpleNamespace(submitted_pickle=tmp_path / "job"), job)
        handler._start_time -= 60 * settings.timeout_min - settings.signal_delay_s - EARLY_SECONDS
        # Either unwinds `run_apart`, which has the run save. A requeue kills it first.
        with pytest.raises((UncompletedJobError, SystemExit)):
            handler.checkpoint_and_try_requeue(signal.SIGUSR2)
        return slurm._requeue.called

    return warn_job


def test_a_job_has_time_to_save_within_the_stated_limits_only(is_requeued_unsaved):
    assert not is_requeued_unsaved() and not is_requeued_unsaved(timeout_min=SHORTEST)
    assert is_requeued_unsaved(timeout_min=5 * RECIPE["signal_delay_s"] // 60)
    assert is_requeued_unsaved(max_num_timeout=1)


def test_both_recipes_ask_for_cpus_memory_and_time():
    assert {"cpus_per_task", "mem_gb", "timeout_min"} <= RECIPE.keys()
    asked = re.findall(r"--([\w-]+)=", " ".join(re.findall(r"#SBATCH .*", PAGE)))
    assert {"cpus-per-task", "mem", "time", "signal"} <= set(asked)
