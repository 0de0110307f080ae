"""Results are never added to, reused or averaged in silence once their inputs have changed."""

import json
import shutil
import sys

import pytest

import run
from common.errors import UserError
from common.reporting.sweep_jobs import read_sweep
from tests.helpers import QUICK, run_here, untimed

ROWS = "question,A,B,answer\nOne?,x,y,A\nTwo?,x,y,B\nThree?,x,y,A\n"
TRAIN = (
    *QUICK,
    *("model.name=base", "dataset=file", "dataset.path=q.csv", "reward=outcome"),
    *("train.eval_every=0", "train.save_every=1", "rollout.max_new_tokens=4"),
)


@pytest.fixture(autouse=True)
def inputs(tmp_path, warm_tiny, monkeypatch):
    shutil.copytree(warm_tiny, tmp_path / "base")
    (tmp_path / "q.csv").write_text(ROWS)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def change(tmp_path, tiny_folder):
    return {
        "weights": lambda: shutil.copy(tiny_folder / "model.safetensors", "base"),
        "questions": lambda: (tmp_path / "q.csv").write_text(ROWS.replace("One", "Four")),
    }


def stopped(folder, *overrides):
    run_here(folder, *TRAIN, *overrides)
    (folder / "summary.json").unlink()
    for name in "final", "checkpoints/step_000002":
        shutil.rmtree(folder / name)
    return folder


@pytest.mark.parametrize("what", ["weights", "questions"])
def test_a_finished_run_is_not_passed_off_as_one_on_other_inputs(
    tmp_path, change, what, monkeypatch
):
    run_here(tmp_path / "sweep/seed-0", *TRAIN, "train.save_every=0")
    change[what]()
    with pytest.raises(UserError, match=f"The {what} have changed"):
        run_here(tmp_path / "sweep/seed-0", *TRAIN)
    monkeypatch.setattr(sys, "argv", ["run.py", "-m", *TRAIN, "seed=0", "output_dir=sweep"])
    with pytest.raises(SystemExit, match=f"The {what} have changed"):
        run.main()


@pytest.mark.parametrize(
    "needs_base",
    [
        "model.lora.rank=2",
        "algorithm.kl.coef=0.1",
        "algorithm.loss=tests.common.training.own_functions:with_kl_and_entropy",
    ],
)
def test_a_run_does_not_go_on_from_another_base(tmp_path, change, needs_base):
    folder = stopped(tmp_path / "run", needs_base)
    change["weights"]()
    with pytest.raises(UserError, match="weights have changed"):
        run_here(folder, *TRAIN, needs_base)


def test_adapters_are_not_evaluated_on_another_base(tmp_path, change):
    adapters = stopped(tmp_path / "run", "model.lora.rank=2") / "checkpoints/step_000001"
    change["weights"]()
    with pytest.raises(UserError, match="trained on base, whose weights have changed"):
        run_here(tmp_path / "eval", "task=eval", "model=tiny", f"model.name={adapters}")


@pytest.mark.parametrize("own_base", ["seed=0", "model.lora.rank=2 train.warm_start.steps=1"])
def test_a_run_goes_on_with_moved_data_and_without_a_base_that_it_no_longer_needs(
    tmp_path, change, own_base, capsys
):
    folder = stopped(tmp_path / "run", *own_base.split())
    change["weights"]()
    shutil.move("q.csv", "moved.csv")
    run_here(folder, *TRAIN, *own_base.split(), "dataset.path=moved.csv")
    assert "Resuming from" in capsys.readouterr().out and len(untimed(folder)) == 2


def test_the_first_environment_is_kept_beside_the_later_ones(tmp_path, monkeypatch):
    folder = stopped(tmp_path / "run")
    first = json.loads((folder / "environment.json").read_text())
    monkeypatch.setattr("common.tracking.environment._git", lambda *_: "later")
    run_here(folder, *TRAIN)
    stored = json.loads((folder / "environment.json").read_text())
    assert [later["commit"] for later in stored.pop("resumed")] == ["later"] and stored == first


def test_a_report_names_what_else_differs_between_seeds(tmp_path, change):
    def notes(*seeds, settings="a"):
        overrides = [{"seed": str(seed), "key": one} for one in settings for seed in seeds]
        jobs = [{"folder": values["seed"], "overrides": values} for values in overrides]
        listing = dict.fromkeys(["name", "command", "baseline"]) | {"format_version": 1}
        (tmp_path / "sweep.json").write_text(json.dumps(listing | {"jobs": jobs}))
        return read_sweep(tmp_path).notes

    for seed in 0, 1:
        run_here(tmp_path / str(seed), *TRAIN, f"seed={seed}")
    change["questions"]()
    run_here(tmp_path / "2", *TRAIN, "seed=2", "train.lr=0.01")
    assert notes(0, 1) == []
    assert notes(0, 1, 2)[0].endswith("also differ in: questions, train.lr.")
    assert notes(0, 2, settings="ab") == [
        "The seeds of each setting are averaged, but also differ in: questions, train.lr."
    ]


def test_other_data_does_not_overwrite_a_run_that_has_no_checkpoint(tmp_path):
    folder = stopped(tmp_path / "run")
    shutil.rmtree(folder / "checkpoints")
    (tmp_path / "other.csv").write_text(ROWS.replace("One", "Four"))
    with pytest.raises(UserError, match="questions have changed"):
        run_here(folder, *TRAIN, "dataset.path=other.csv")
    assert len(untimed(folder)) == 2
