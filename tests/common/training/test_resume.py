"""Runs that are killed, stopped or short of disk, and go on."""

import os
import resource
import shutil
import signal
import time
from random import Random

import pytest
import torch
from safetensors.torch import load_file

from common.errors import UserError
from common.tracking.run_folder import RunFolder
from tests.helpers import QUICK, read_summary, run_here, untimed
from tests.processes import FORKED_RUN, RUN, run_to_end, started

pytestmark = pytest.mark.slow


def assert_same_run(run, whole):
    assert untimed(run) == untimed(whole)
    for name in "final", "best":
        ours, theirs = (load_file(folder / name / "model.safetensors") for folder in (run, whole))
        torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert read_summary(run) | {"seconds": 0} == read_summary(whole) | {"seconds": 0}
    for file in (whole / "rollouts").iterdir():
        assert (run / "rollouts" / file.name).read_bytes() == file.read_bytes()


def steps_logged(run):
    log = run / "metrics.jsonl"
    return log.read_text().count("\n") if log.exists() else 0


def checkpoints(run):
    return sorted(path.name for path in (run / "checkpoints").iterdir())


@pytest.mark.parametrize("backend", ["parallel=single", "parallel=zero3 parallel.workers=2"])
def test_killed_and_stopped_runs_end_on_the_same_bits(tmp_path, warm_tiny, backend, request):
    if "zero" in backend:
        request.getfixturevalue("deepspeed_installed")
    settings = "algorithm=grpo", "train.steps=24", "train.save_every=3", "train.eval_every=4"
    command = *FORKED_RUN, *QUICK, f"model.name={warm_tiny}", *settings, *backend.split()
    run, rng = tmp_path / "run", Random(0)
    run_to_end(tmp_path, *command, "output_dir=whole")

    def interrupt(send, number, when):
        logged = steps_logged(run)
        with started(tmp_path, *command, "output_dir=run") as job:
            job.wait_for(lambda: steps_logged(run) > logged)
            when(job)
            send(job.process.pid, number)
            status = job.wait(60)
            assert not job.survivors() and "Traceback" not in job.output
            return status, job.output

    def at_random(job):
        time.sleep(rng.uniform(0, 0.3))

    def in_a_save(job):
        job.wait_for(lambda: any(run.glob("checkpoints/.step_*/*")))

    for _ in range(3):
        interrupt(os.killpg, signal.SIGKILL, in_a_save)
        if was_saving := any(run.glob("checkpoints/.step_*")):
            break
    assert was_saving
    # To the first process alone, as `kill` sends it. Ctrl-C goes to the whole group.
    interrupt(os.kill, signal.SIGKILL, at_random)
    for send, number in (os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT):
        status, output = interrupt(send, number, at_random)
        assert status == 128 + number and f"stopped after step {steps_logged(run)}." in output
        assert checkpoints(run)[-1] == f"step_{steps_logged(run):06d}"
    # A real process, which also hashes with another seed.
    assert "Resuming from" in run_to_end(tmp_path, RUN[0], *command[1:], "output_dir=run")
    assert [line["step"] for line in untimed(run)] == list(range(1, 25))
    assert_same_run(run, tmp_path / "whole")


@pytest.fixture
def train(tmp_path, warm_tiny, monkeypatch):
    def train_until(*overrides, name="run", crash_after=None, before_step=lambda step: None):
        """Two steps make an epoch."""
        settings = "algorithm=grpo", "dataset.limit=5", "train.steps=6", "train.save_every=1"
        log_step = RunFolder.log_step

        def log_then_crash(folder, step, *rest):
            log_step(folder, step, *rest)
            before_step(step)
            if step == crash_after:
                raise ConnectionAbortedError

        with monkeypatch.context() as patch:
            patch.setattr(RunFolder, "log_step", log_then_crash)
            try:
                run_here(tmp_path / name, *QUICK, f"model.name={warm_tiny}", *settings, *overrides)
            except ConnectionAbortedError:
                assert crash_after
        return tmp_path / name

    return train_until


@pytest.mark.parametrize("variant", ["train.warm_start.steps=2", "model.lora.rank=2"])
def test_restarts_in_and_between_epochs_keep_one_checkpoint(train, variant):
    settings = variant, "train.keep_checkpoints=1"
    for step in 2, 3, 5:
        assert checkpoints(train(*settings, crash_after=step)) == [f"step_{step - 1:06d}"]
    assert_same_run(train(*settings), train(*settings, name="whole"))


def test_a_full_disk_gets_a_message_and_spares_the_last_checkpoint(train, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(step):
        if step == 3:
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))

    try:
        with pytest.raises(UserError, match=r"step_000003 could not be saved.*Make room"):
            train("train.keep_checkpoints=1", before_step=fill_disk)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints(tmp_path / "run") == ["step_000002"]
    assert_same_run(train(), train(name="whole"))


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[-5] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("model.safetensors", flip_a_byte),
        ("optimizer_0.safetensors", os.remove),
        ("checkpoint.json", lambda file: file.write_text("")),
    ],
)
def test_a_damaged_checkpoint_costs_only_its_own_steps(train, capsys, file, damage):
    damage(train(crash_after=4) / "checkpoints" / "step_000003" / file)
    run = train()
    output = capsys.readouterr().out
    assert "is damaged" in output and file in output and "checkpoints/step_000002." in output
    assert "damaged_step_000003" in checkpoints(run)
    assert_same_run(run, train(name="whole"))


def test_a_log_that_is_shorter_than_the_checkpoint_is_refused(train):
    run = train(crash_after=4)
    shutil.copy(os.devnull, run / "metrics.jsonl")
    with pytest.raises(UserError, match="has 0 of the 3 steps"):
        train()


def test_a_run_does_not_go_on_with_other_questions(tmp_path, warm_tiny):
    data, rows = tmp_path / "q.csv", "question,A,B,answer\nOne?,x,y,A\nTwo?,x,y,B\nThree?,x,y,A\n"
    data.write_text(rows)
    source = f"model.name={warm_tiny}", "dataset=file", f"dataset.path={data}", "train.eval_every=0"
    run = run_here(tmp_path / "run", *QUICK, *source)
    assert not (run / "report.html").exists()
    assert (run_here(run, *QUICK, *source, page=True) / "report.html").exists()
    (run / "summary.json").unlink()
    data.write_text(f"{rows}Four?,x,y,B\n")
    with pytest.raises(UserError, match="questions have changed"):
        run_here(run, *QUICK, *source)
    assert steps_logged(run) == 2
