"""Sweeps in real processes: jobs that fail, signals, reruns and submitit."""

import csv
import json
import os
import shlex
import signal
import sys
from importlib.util import find_spec

import pytest

from tests.conftest import skip_outside_ci
from tests.helpers import QUICK, read_jsonl, read_summary
from tests.processes import FORK, RUN, started
from tests.wandb_files import attempts, logged

pytestmark = pytest.mark.slow

TERMS = """
import os, pathlib, signal, time

def sign_in():
    pathlib.Path(f"process_{os.getpid()}").touch()
    return len(list(pathlib.Path().glob("process_*")))

def wait_for_go():
    pathlib.Path("waiting").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)

def eventful(completions, trainer_state, **_):
    event = sign_in(), trainer_state.global_step
    if event == (2, 1):
        wait_for_go()
    if event == (4, 1):
        raise ValueError("out of luck")
    return [0.0] * len(completions)

def fine(completions, **_):
    sign_in()
    return [0.0] * len(completions)

def killed(**_):
    os.kill(os.getpid(), signal.SIGKILL)

def raising(**_):
    raise ValueError("long " * 50_000 + "out of luck")

def slow(**_):
    sign_in()
    wait_for_go()
"""
SCORING = "-m", "task=score", "input=in.jsonl", "output_dir='a, sweep'"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "terms.py").write_text(TERMS)
    (tmp_path / "in.jsonl").write_text('{"response": "A", "options": ["x", "y"]}')


def snapshot(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.name != ".lock"}


def test_a_sweep_outlives_an_interruption_and_a_failure(tmp_path, warm_tiny, wandb_home):
    settings = f"model.name={warm_tiny}", "train.steps=3", "+reward.custom.x=terms.py:eventful"
    grid = "sweep=truncation_ratio", "reward.scs.truncation_ratio=0.2,0.8", "seed=0,1"
    with started(tmp_path, *RUN, *QUICK, *settings, *grid, "logger=wandb") as sweep:
        sweep.wait_for((tmp_path / "waiting").exists)
        os.killpg(sweep.process.pid, signal.SIGINT)
        sweep.wait_for(lambda: "Finishing this step" in sweep.output)
        (tmp_path / "go").touch()
        assert sweep.wait() == 130 and not sweep.survivors()
        assert "stopped after step 2" in sweep.output and "Traceback" not in sweep.output
        printed = shlex.split(sweep.output.splitlines()[-1])
    (folder,) = tmp_path.glob("outputs/multirun/*")
    listed = json.loads((folder / "sweep.json").read_text())["jobs"]
    first, second, third, fourth = jobs = [folder / job["folder"] for job in listed]
    assert third.name == "reward.scs.truncation_ratio-0.2_seed-1" and not third.exists()
    before = snapshot(first)

    assert printed[0] == sys.executable
    with started(tmp_path, FORK, *printed[1:]) as sweep:
        assert sweep.wait() == 1 and not sweep.survivors()
        ending = sweep.output.rpartition("Error: 1 of 4 jobs failed:")[2]
        assert "truncation_ratio=0.2 seed=1" in ending and "out of luck" in ending
        assert "of which 1 finished earlier" in sweep.output and "Resuming from" in sweep.output
    assert snapshot(first) == before and len(list(tmp_path.glob("process_*"))) == 5
    assert [len(read_jsonl(job / "metrics.jsonl")) for job in jobs] == [3, 3, 1, 3]

    with (folder / "report.csv").open(encoding="utf-8-sig") as file:
        seeds = {row["reward.scs.truncation_ratio"]: row["seeds"] for row in csv.DictReader(file)}
    assert seeds == {"0.2": "1", "0.8": "2"}
    assert "not finished" in (folder / "report.html").read_text()

    runs = [attempts(job) for job in jobs]
    assert [[run.exit_codes for run in of] for of in runs] == [[[0]], [[1], [0]], [[1]], [[0]]]
    assert runs[1][0].run.run_id == runs[1][1].run.run_id
    newest = [of_job[-1] for of_job in runs]
    assert len({run.run.run_id for run in newest}) == 4
    for job, run in zip(jobs, newest, strict=True):
        assert (run.run.display_name, run.run.run_group) == (job.name, folder.name)
        ratio, seed = run.config["reward"]["scs"]["truncation_ratio"], run.config["seed"]
        assert job.name == f"{run.run.job_type}_seed-{seed}" and f"-{ratio}_" in job.name
        assert run.metrics() == logged(job)
    for job, run in (second, newest[1]), (fourth, newest[3]):
        assert run.summary["accuracy_after"] == read_summary(job)["accuracy_after"]


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_jobs_that_raise_or_are_killed_do_not_stop_the_rest(tmp_path, launcher):
    if launcher != "basic" and not find_spec("submitit"):
        skip_outside_ci("the `slurm` extra is not installed")
    terms = "+reward.custom.x=terms.py:killed,terms.py:raising,terms.py:fine"
    with started(tmp_path, *RUN, *SCORING, terms, f"hydra/launcher={launcher}") as sweep:
        assert sweep.wait() == 1 and not sweep.survivors(), sweep.output
        ending = sweep.output.rpartition("Error: 2 of 3 jobs failed:")[2]
        assert ending.index("killed by SIGKILL") < ending.index("out of luck") < 2000
    (scores,) = tmp_path.glob("a, sweep/*/scores.jsonl")
    assert "fine" in scores.parent.name and not (tmp_path / "outputs").exists()
    assert len(list(tmp_path.glob("a, sweep/.submitit/*/*.out"))) == 3 * (launcher != "basic")


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.killpg, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_a_signal_stops_the_job_and_the_sweep(tmp_path, send, number, status):
    with started(tmp_path, *RUN, *SCORING, "seed=0,1", "+reward.custom.x=terms.py:slow") as sweep:
        sweep.wait_for((tmp_path / "waiting").exists)
        send(sweep.process.pid, number)
        assert sweep.wait(60) == status and not sweep.survivors()
        assert "Traceback" not in sweep.output and "Job 2" not in sweep.output
        assert ("The sweep was stopped. This command" in sweep.output) == (status > 0)
