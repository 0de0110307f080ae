"""Format 1's bfloat16 runs go on, however their next step rounds and whatever it samples."""

import sys
from contextlib import chdir

import pytest
import torch
from safetensors.torch import load_file

from common.config.load import compose_config
from common.tasks.train import train_in
from tests.forking import on_workers
from tests.helpers import read_jsonl, run_here
from tests.processes import run_to_end
from tests.stored.bfloat16_jobs import ARCHIVE, JOBS, RATE, arguments, unpack

pytestmark = pytest.mark.slow

SHARDED = [name for name in JOBS if "zero" in name]
SUPERVISED = [name for name in JOBS if "algorithm=sft" in JOBS[name]]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The runs as they were stored, and a copy to go on with."""
    stored, resumed = tmp_path_factory.mktemp("stored"), tmp_path_factory.mktemp("resumed")
    for folder in stored, resumed:
        unpack(folder, ARCHIVE)
    return stored, resumed


@pytest.fixture(scope="module")
def sharded_runs(folders, deepspeed_installed):
    run_to_end(folders[1], sys.executable, __file__)


@pytest.fixture
def runs(name, folders, request):
    stored, resumed = (folder / name for folder in folders)
    if name in SHARDED:
        request.getfixturevalue("sharded_runs")
    elif not (resumed / "summary.json").exists():
        with chdir(resumed.parent):
            run_here(name, *JOBS[name].split())
    # With their times, which a run that began again would not repeat.
    assert read_jsonl(resumed / "metrics.jsonl")[:2] == read_jsonl(stored / "metrics.jsonl")[:2]
    return stored, resumed


def saved(run, step, file):
    return load_file(run / f"checkpoints/step_{step:06d}" / file)


def joined(tensors, names):
    return torch.cat([tensors[name].flatten().double() for name in names])


def trained(weights):
    return joined(weights, sorted(name for name in weights if "visual" not in name))


@pytest.mark.parametrize("name", JOBS)
def test_adam_goes_on_from_the_stored_moments(runs, name):
    """The first moment tells which gradient came, and the second must follow from the same one."""
    for rank in range(2 if name in SHARDED else 1):
        file = f"optimizer_{rank}.safetensors"
        then, now = saved(runs[0], 2, file), saved(runs[1], 3, file)
        assert then.keys() == now.keys()
        assert {now[key].item() for key in now if key.endswith(".step")} == {3}
        (old_mean, new_mean), (old_square, new_square) = (
            [joined(state, [key for key in then if key.endswith(moment)]) for state in (then, now)]
            for moment in (".exp_avg", ".exp_avg_sq")
        )
        gradient = (new_mean - 0.9 * old_mean) / 0.1
        assert gradient.norm() > 0 and old_square.norm() > 0
        expected = 0.95 * old_square + 0.05 * gradient**2
        torch.testing.assert_close(new_square, expected, rtol=1e-4, atol=1e-20)


@pytest.mark.parametrize("name", JOBS)
def test_the_weights_keep_their_float32_bits(runs, name):
    file = "adapter.safetensors" if "lora" in name else "model.safetensors"
    then, now = trained(saved(runs[0], 2, file)), trained(saved(runs[1], 3, file))
    # Whatever the gradient, Adam moves a weight by about the rate at most, now a tenth of RATE.
    assert 0 < (now - then).abs().max() < 0.2 * RATE
    assert (then.bfloat16() - then).abs().max() > 10 * RATE


@pytest.mark.parametrize("name", SUPERVISED)
def test_a_supervised_step_is_the_one_that_its_own_release_took(runs, name):
    stored, resumed = runs
    start = trained(saved(stored, 2, "model.safetensors"))
    then = trained(load_file(stored / "final/model.safetensors")) - start
    now = trained(saved(resumed, 3, "model.safetensors")) - start
    assert (now - then).norm() < 0.05 * then.norm()
    was, last = (read_jsonl(run / "metrics.jsonl")[2] for run in runs)
    for key in "loss", "grad_norm", "lr":
        assert last[key] == pytest.approx(was[key], rel=0.02)


def resume_sharded(world):
    for name in SHARDED:
        train_in(world, compose_config(arguments(name)))


if __name__ == "__main__":
    on_workers(2, resume_sharded)
