"""What each released format stored still opens, and goes on to the same result."""

import shutil
import tarfile

import pytest
import torch
from safetensors.torch import load_file

from common.formats import FORMAT_VERSION
from tests.helpers import read_jsonl, read_summary, run_here, untimed
from tests.processes import FORKED_RUN, RUN, run_to_end
from tests.stored.jobs import HERE, JOBS, arguments


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="format_{}".format)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(HERE / f"format_{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["single", "lora", "zero3"])
def test_a_checkpoint_goes_on_as_its_own_release_did(stored, name, request, capsys):
    run = stored / name
    metrics, weights = untimed(run), load_file(run / "final/model.safetensors")
    (run / "summary.json").unlink()
    for folder in "final", "checkpoints/step_000004":
        shutil.rmtree(run / folder)
    if name == "zero3":
        request.getfixturevalue("deepspeed_installed")
        output = run_to_end(stored, *FORKED_RUN, *arguments(name))
    else:
        run_here(name, *JOBS[name].split())
        output = capsys.readouterr().out
    assert f"Resuming from {name}/checkpoints/step_000002" in output
    # Another processor rounds otherwise. A lost optimizer would move weights by the rate, 1e-3.
    for now, then in zip(untimed(run), metrics, strict=True):
        assert {key: now[key] for key in then} == pytest.approx(then, rel=1e-3, abs=1e-4)
    ended = load_file(run / "final/model.safetensors")
    torch.testing.assert_close(ended, weights, rtol=0, atol=5e-5)


def test_an_evaluation_of_a_stored_model_goes_on(stored, capsys):
    log = stored / "eval/predictions.jsonl"
    predictions, accuracy = read_jsonl(log), read_summary(stored / "eval")["accuracy"]
    (stored / "eval/summary.json").unlink()
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:5]))
    run_here("eval", *JOBS["eval"].split())
    assert "done already: 5." in capsys.readouterr().out
    assert [line["response"] for line in read_jsonl(log)] == [p["response"] for p in predictions]
    assert read_summary(stored / "eval")["accuracy"] == accuracy


def test_marks_find_their_responses(stored, capsys):
    run_here("audit", "task=audit", "input=eval", "task.marks=marks.json")
    rates = read_summary(stored / "audit")["models"]["single/final"]["benchmarks"]["file"]
    assert rates["unfaithful"] == 0.25 and "changed" not in capsys.readouterr().out


def test_a_run_gets_its_report_again(stored):
    (stored / "single/report.html").unlink()
    run_here("single", "task=report", "input=single")
    asked = read_jsonl(stored / "single/rollouts/step_000004.jsonl")[0]["question"]
    assert asked in (stored / "single/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_sweep_skips_its_jobs_and_gets_the_same_table(stored):
    table = (stored / "sweep/report.csv").read_text()
    (stored / "sweep/report.csv").unlink()
    summaries = {path: path.read_bytes() for path in stored.glob("sweep/*/summary.json")}
    run_to_end(stored, *RUN, *arguments("sweep"))
    assert len(summaries) == 2 and all(path.read_bytes() == was for path, was in summaries.items())
    assert (stored / "sweep/report.csv").read_text() == table
