"""Runs that are extended in place, or branched into another folder."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from common.config.load import compose_config
from common.errors import UserError
from common.files import digest_file
from common.tasks.dispatch import run_task
from common.tracking.lineage import is_longer, read_lineage
from common.tracking.run_folder import RunFolder
from run import main
from tests.helpers import read_jsonl, read_summary, run_here, untimed
from tests.processes import FORKED_RUN, run_to_end
from tests.stored.jobs import HERE, JOBS

pytestmark = pytest.mark.slow
VARIETY = f"+reward.custom.variety={HERE.parent / 'variety.py'}:reward_by_ids"
SMALL = (
    *("model=tiny", "train.warm_start.steps=0", "algorithm=grpo", "reward=outcome", VARIETY),
    *("dataset.limit=7", "dataset.size=7", "rollout.questions=2", "rollout.samples=3"),
    *("rollout.max_new_tokens=4", "train.steps=4", "train.save_every=2", "train.eval_every=2"),
    *("train.eval_questions=2", "train.schedule=constant", "train.warmup=0"),
)


def train(folder, *overrides):
    return run_here(folder, *SMALL, *overrides)


def assert_same_run(run, whole):
    assert untimed(run) == untimed(whole) and all(line["grad_norm"] for line in untimed(run))
    ours, theirs = (load_file(folder / "final/model.safetensors") for folder in (run, whole))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    for step in range(1, 5):
        assert logged(run, "response", step) == logged(whole, "response", step)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): digest_file(path) for path in files}


def logged(run, key, step):
    return [line[key] for line in read_jsonl(RunFolder(run).rollouts_file(step))]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    run = train(tmp_path_factory.mktemp("parent"))
    before = contents(run)
    yield run
    assert contents(run) == before


@pytest.fixture
def at_two(parent):
    return f"train.branch_from={parent}/checkpoints/step_000002"


def test_an_unchanged_branch_is_the_unbroken_run(parent, at_two, tmp_path):
    branch = train(tmp_path, at_two)
    assert_same_run(branch, parent)
    assert read_summary(branch) | {"seconds": 0} == read_summary(parent) | {"seconds": 0}
    origin = {"run": str(parent), "checkpoint": "step_000002", "step": 2}
    assert read_lineage(branch)["branched"] == origin | {"changes": {}, "lineage": {}}


def test_so_it_is_with_lora_and_dynamic_sampling(tmp_path):
    (tmp_path / "coin.py").write_text(
        "def coin(completion_ids, **_): return [ids[0] % 3 == 0 for ids in completion_ids]"
    )
    settings = (
        *("model.lora.rank=2", "train.schedule=cosine", "algorithm.dynamic_sampling.term=coin"),
        *(f"+reward.custom.coin={tmp_path}/coin.py:coin", "rollout.samples=2"),
    )
    whole = train(tmp_path / "whole", *settings)
    assert sum(line["sampling/rounds"] for line in untimed(whole)[:2]) > 2
    kept = shutil.copytree(whole / "checkpoints/step_000002", whole / "checkpoints/mine")
    assert_same_run(train(tmp_path / "branch", *settings, f"train.branch_from={kept}"), whole)


def test_a_changed_branch_keeps_the_order_and_outlives_its_parent(parent, tmp_path, capsys):
    moved = shutil.copytree(parent, tmp_path / "moved")
    changes = f"train.branch_from={moved}/checkpoints/step_000002", "seed=5", "train.lr=1e-3"
    branch = train(tmp_path / "branch", *changes)
    assert "train.lr: 0.0003 then, 0.001 now" in capsys.readouterr().out
    assert read_lineage(branch)["branched"]["changes"]["seed"] == {"then": 0, "now": 5}
    assert [line["lr"] for line in untimed(branch)] == pytest.approx([3e-4, 3e-4, 1e-3, 1e-3])
    for step in 3, 4:
        assert logged(branch, "question_id", step) == logged(parent, "question_id", step)
        assert logged(branch, "response", step) != logged(parent, "response", step)
    shutil.rmtree(moved)
    again = shutil.copytree(branch, tmp_path / "again")
    (again / "summary.json").unlink()
    shutil.rmtree(again / "checkpoints/step_000004")
    assert_same_run(train(again, *changes), branch)
    grandchild = train(tmp_path / "next", f"train.branch_from={branch}", "seed=6", "train.steps=5")
    assert read_lineage(grandchild)["order_seed"] == 0 and len(untimed(grandchild)) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.lora.rank=2", "optimizer belongs.*\n  model.lora.rank: 0 then, 2 now"),
        ("train.warm_start.steps=1", "the weights are the checkpoint's"),
        ("rollout.questions=3", "place in the data would be lost"),
        ("dataset.shuffle_options=false", "place in the data would be lost"),
        ("train.eval_every=0", "validation questions must stay"),
        ("train.steps=2", "begins after step 2, and would end at step 2(?s:.*)has not begun"),
        ("train.branch_from=nowhere", "neither a run's folder nor a checkpoint"),
        ("train.branch_from={parent}/final", "have no optimizer"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_no_run(parent, at_two, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path, at_two, change.format(parent=parent))
    assert not RunFolder(tmp_path).has_results and not read_lineage(tmp_path)


def test_a_damaged_checkpoint_is_not_taken_for_a_fresh_start(parent, at_two, tmp_path):
    broken = shutil.copytree(parent, tmp_path / "broken")
    (broken / "checkpoints/step_000004/optimizer_0.safetensors").write_bytes(b"cut")
    (broken / "checkpoints/step_000004/README.md").write_text("A card.")
    before = contents(broken)
    with pytest.raises(UserError, match="has no whole checkpoint"):
        train(tmp_path / "branch", f"train.branch_from={broken}", "train.steps=6")
    assert contents(broken) == before
    assert_same_run(train(tmp_path / "branch", at_two), parent)


def test_a_branch_overwrites_neither_its_parent_nor_a_users_file(parent, at_two, tmp_path):
    (tmp_path / "inputs.json").write_text("[]")
    with pytest.raises(UserError, match="not ours"):
        train(tmp_path, at_two)
    assert (tmp_path / "inputs.json").read_text() == "[]"
    with pytest.raises(UserError, match="Choose another output_dir"):
        train(parent, at_two)


@pytest.mark.parametrize("is_finished", [True, False])
def test_an_extended_run_is_the_long_one_and_loses_nothing(parent, tmp_path, is_finished):
    run = train(tmp_path, "train.steps=2")
    ending, summary = contents(run / "final"), read_summary(run)
    best = contents(run / "best")
    if not is_finished:
        (run / "summary.json").unlink()
        shutil.rmtree(run / "final")
    assert_same_run(train(run), parent)
    kept = "ended_at_step_000002" if is_finished else None
    entry = {"at_step": 2, "steps_then": 2, "epochs_then": None, "kept": kept}
    assert read_lineage(train(run)) == {"extended": [entry]}
    if kept:
        assert (contents(run / kept / "final"), read_summary(run / kept)) == (ending, summary)
        assert contents(run / kept / "best") == best != {}
    for other in ["train.steps=3"], ["train.steps=6", "train.lr=1"]:
        with pytest.raises(UserError, match=f"other settings(?s:.*)train.branch_from={run} "):
            train(run, *other)


def test_an_extension_that_is_killed_between_its_moves_keeps_the_ending(
    parent, tmp_path, monkeypatch
):
    run, rename = shutil.copytree(parent, tmp_path / "run"), Path.rename

    def until_final(path, target):
        if path.name == "final":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Path, "rename", until_final)
        train(run, "train.steps=5")
    (kept,) = train(run, "train.steps=5").glob("ended_at_*")
    assert contents(kept / "final") == contents(parent / "final") != contents(run / "final")
    assert read_summary(kept) == read_summary(parent)


@pytest.mark.parametrize("name", ["optimizer_0.safetensors", "checkpoint.json"])
@pytest.mark.parametrize("is_gone", [True, False])
def test_a_run_whose_last_checkpoint_is_damaged_is_not_extended(parent, tmp_path, name, is_gone):
    run = shutil.copytree(parent, tmp_path / "run")
    file = run / "checkpoints/step_000004" / name
    file.unlink() if is_gone else file.write_bytes(b"cut")
    before = contents(run)
    with pytest.raises(UserError, match=f"cannot be extended.*{name} is .* or gone"):
        train(run, "train.steps=5")
    assert contents(run) == before


def test_without_a_checkpoint_only_the_weights_can_go_on(tmp_path):
    settings = "train.save_every=0", "train.eval_every=0"
    run = train(tmp_path / "run", *settings, "train.steps=1")
    for folder, more in (run, []), (tmp_path / "branch", [f"train.branch_from={run}"]):
        with pytest.raises(UserError, match=f"train.save_every=0.*model.name={run}/final"):
            train(folder, *settings, *more)
    assert read_summary(run)["steps"] == 1


def test_a_run_from_a_checkpoints_weights_is_told_of_branching(parent, at_two, tmp_path, capsys):
    train(tmp_path, at_two.replace("train.branch_from", "model.name"), "train.steps=1")
    assert f"give its command with {at_two}." in capsys.readouterr().out
    assert logged(tmp_path, "question_id", 1) == logged(parent, "question_id", 1)


@pytest.mark.parametrize(
    ("then", "now", "finished_at", "expected"),
    [
        ("train.steps=null", "train.epochs=2", None, True),
        ("train.epochs=2", "train.epochs=1", 8, False),
        ("train.epochs=2", "train.steps=9", 8, True),
        ("train.epochs=2", "train.steps=8", 8, False),
        ("train.epochs=2", "train.steps=9", None, False),
        ("train.steps=9", "train.epochs=2", 9, False),
    ],
)
def test_which_lengths_are_longer(then, now, finished_at, expected):
    lengths = (compose_config(["model=tiny", one]).train for one in (then, now))
    assert is_longer(*lengths, finished_at) == expected


def test_a_sweep_branches_each_seed_from_its_own_run_and_is_extended(parent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("common.launch.launching.run_apart", run_task)
    monkeypatch.setattr("common.tasks.train._draw_page", lambda folder: None)
    monkeypatch.setattr("common.sweeping.running._report", lambda sweep: None)
    shutil.copytree(parent, tmp_path / "base/seed-0")
    sweep = "run.py", "-m", *SMALL, 'train.branch_from="base/seed-${seed}"', "output_dir=sweep"
    for steps in 5, 6:
        monkeypatch.setattr("sys.argv", [*sweep, "seed=0", f"train.steps={steps}"])
        main()
    job = tmp_path / "sweep/seed-0"
    assert untimed(job)[:4] == untimed(parent) and read_summary(job)["steps"] == 6
    assert read_lineage(job).keys() == {"branched", "order_seed", "extended"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(HERE / "format_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_released_run_is_extended_as_it_is_branched(stored):
    settings = *JOBS["single"].split(), "train.steps=5"
    run_here("branch", *settings, "train.branch_from=single")
    run_here("single", *settings)
    assert untimed(stored / "single") == untimed(stored / "branch")
    rates = [line["lr"] for line in untimed(stored / "single")]
    assert rates[3:] == pytest.approx([1e-4, 1e-4])
    assert contents(stored / "single/final") == contents(stored / "branch/final")


def test_a_zero_run_branches_with_fewer_workers(stored, deepspeed_installed):
    settings = *JOBS["zero3"].split(), "parallel.workers=1", "output_dir=branch"
    origin = "train.branch_from=zero3/checkpoints/step_000002"
    assert "from 2 shards into 1" in run_to_end(stored, *FORKED_RUN, *settings, origin)
    ours, theirs = (load_file(f"{name}/final/model.safetensors") for name in ("branch", "zero3"))
    # Another processor rounds otherwise. A lost optimizer would move weights by the rate, 1e-3.
    torch.testing.assert_close(ours, theirs, rtol=0, atol=5e-5)
    with pytest.raises(UserError, match="each backend stores its optimizer"):
        run_here("alone", *JOBS["single"].split(), "train.warm_start.steps=0", origin)
    assert json.loads((stored / "branch/lineage.json").read_text())["branched"]["step"] == 2
