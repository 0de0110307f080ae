"""Workers that start, work together and die."""

import multiprocessing
import os
import time

import pytest

from common.parallel.launch import launch
from tests.helpers import QUICK, read_jsonl, run_here
from tests.processes import FORKED_RUN, RUN, free_port, run_to_end, started, torchrun

pytestmark = pytest.mark.usefixtures("deepspeed_installed")

TERMS = """
import os, pathlib, signal

def sign_in(completions, **_):
    pathlib.Path(f"worker_{os.environ['RANK']}_{os.getpid()}").touch()
    return [0.0] * len(completions)

def fail(completions, trainer_state, **_):
    if os.environ["RANK"] == "1" and trainer_state.global_step == 1:
        pathlib.Path("failed").touch()
        if os.environ["FAIL_BY"] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise ValueError("out of luck")
    return [0.0] * len(completions)
"""


@pytest.fixture
def settings(tmp_path, warm_tiny):
    (tmp_path / "terms.py").write_text(TERMS)
    return *QUICK, f"model.name={warm_tiny}"


def test_each_job_of_a_sweep_has_fresh_workers_and_its_own_folder(tmp_path, settings):
    sweep = "parallel=zero2,zero3", "parallel.workers=2", "+reward.custom.x=terms.py:sign_in", "-m"
    output = run_to_end(tmp_path, *RUN, *settings, *sweep)
    assert sorted(file.name.split("_")[1] for file in tmp_path.glob("worker_*")) == list("0011")
    logs = list(tmp_path.glob("outputs/multirun/*/*/metrics.jsonl"))
    assert [[line["step"] for line in read_jsonl(log)] for log in logs] == [[1, 2], [1, 2]]
    assert output.count("Trained for 2 steps") == 2


@pytest.mark.parametrize(
    ("way", "message"),
    [("raise", "raised ValueError: out of luck"), ("kill", "Worker 1 was killed by SIGKILL")],
)
def test_a_worker_that_dies_ends_the_job_with_its_error(
    tmp_path, settings, monkeypatch, way, message
):
    monkeypatch.setenv("FAIL_BY", way)
    workers = "parallel=zero3", "parallel.workers=2", "+reward.custom.x=terms.py:fail"
    # Only a real process could hang as it exits.
    with started(tmp_path, *(RUN if way == "raise" else FORKED_RUN), *settings, *workers) as job:
        job.wait_for((tmp_path / "failed").exists)
        assert job.wait(60) == 1 and not job.survivors()
        error = job.output.rpartition("\nError: ")[2].splitlines()
        assert message in error[0] and "Traceback" not in job.output
        saved = ["Every finished step is saved, and the run goes on after step 1."]
        assert error[1:] == saved * (way == "raise")


def test_a_callers_own_processes_outlive_the_workers():
    own = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(300,))
    own.start()
    try:
        launch(os.getpid, workers=1)
        own.join(1)
        assert own.is_alive()
    finally:
        own.kill()


def two_nodes(tmp_path, *settings):
    port, common = free_port(), (RUN[1], *settings, "parallel=zero3", "output_dir=run")
    return [started(tmp_path, *torchrun(1, port, nodes=2, node=node), *common) for node in (0, 1)]


def test_two_torchrun_nodes_train_as_one_process_does(tmp_path, settings):
    one, other = two_nodes(tmp_path, *settings)
    with one as first, other as second:
        assert (first.wait(), second.wait()) == (0, 0), first.output + second.output
        assert "Trained for" in first.output and "Trained for" not in second.output
    together, alone = (
        [line["grad_norm"] for line in read_jsonl(run / "metrics.jsonl")]
        for run in (tmp_path / "run", run_here(tmp_path / "alone", *settings))
    )
    assert together == pytest.approx(alone, rel=1e-5)


def test_a_worker_that_fails_on_one_node_ends_both(tmp_path, settings, monkeypatch):
    monkeypatch.setenv("FAIL_BY", "raise")
    one, other = two_nodes(tmp_path, *settings, "+reward.custom.x=terms.py:fail")
    with one as first, other as second:
        second.wait_for((tmp_path / "failed").exists)
        deadline = time.monotonic() + 60
        for node in second, first:
            assert node.wait(deadline - time.monotonic()) != 0 and not node.survivors()
            assert "raised ValueError: out of luck" in node.output
