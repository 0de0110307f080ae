"""W&B's real client, always offline."""

import json
import os
import subprocess
import sys

import psutil
import pytest
import wandb
from PIL import Image

from common.config.load import compose_config
from common.tracking.run_folder import RunFolder
from common.tracking.wandb_table import COLUMNS, rollout_table
from tests.helpers import QUICK, read_jsonl, read_summary, run_here
from tests.wandb_files import attempts, logged

pytestmark = pytest.mark.usefixtures("wandb_home")


@pytest.fixture
def train(tmp_path, warm_tiny, monkeypatch):
    def train(*overrides, after_step=lambda step: None):
        log_step = RunFolder.log_step

        def log_then_act(folder, step, *rest):
            log_step(folder, step, *rest)
            after_step(step)

        with monkeypatch.context() as patch:
            patch.setattr(RunFolder, "log_step", log_then_act)
            settings = f"model.name={warm_tiny}", "reward=outcome", "train.eval_questions=2"
            return run_here(tmp_path / "my_run", *QUICK, *settings, *overrides)

    return train


@pytest.fixture
def never_online(monkeypatch):
    """As for a user who has set no mode. An online start fails before it reaches the client."""
    init, modes = wandb.init, []

    def init_offline_only(**arguments):
        modes.append(arguments["mode"])
        if arguments["mode"] != "offline":
            raise wandb.errors.CommError("no route")
        return init(**arguments)

    monkeypatch.setattr(wandb, "init", init_offline_only)
    monkeypatch.delenv("WANDB_MODE")
    return modes


def test_a_run_has_its_config_metrics_rollouts_and_summary(train):
    folder = train("logger=wandb", "rollout.questions=5", "train.measures=[grounding]")
    (run,) = attempts(folder)
    assert (run.run.project, run.run.display_name, run.exit_codes) == ("faithful-rl", "my_run", [0])
    assert run.config["rollout"]["questions"] == 5 and run.config["train"]["steps"] == 2
    assert run.metrics() == logged(folder)
    assert run.history[0]["eval/faithfulness/grounding"] == read_summary(folder)["grounding_before"]
    assert [row["_step"] for row in run.history] == [0, 1, 2] and run.axes["*"] == "step"
    assert run.summary["accuracy_before"] == read_summary(folder)["accuracy_before"]
    assert run.summary["steps"] == 2

    _, (rows, files) = run.tables()
    lines = read_jsonl(folder / "rollouts" / "step_000002.jsonl")[:16]
    for row, line in zip(rows, lines, strict=True):
        assert (row["step"], row["response"]) == (2, line["response"])
        assert row["reward/format"] == line["terms"]["format"]
        (image,) = row["images"]
        assert files[image["path"]].read_bytes() == (folder / line["images"][0]).read_bytes()


def test_a_table_takes_questions_with_any_number_of_images(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.jpg")
    lines = [
        dict.fromkeys(COLUMNS, text) | {"images": ["a.jpg"] * count, "terms": {"x": term}}
        for count, text, term in [(0, None, None), (2, "a\u2028b", 1), (1, "c", 0.5), (0, "d", 0)]
    ]
    RunFolder(tmp_path).log_step(1, {}, lines)
    table = rollout_table(RunFolder(tmp_path), 1)
    assert [len(images or ()) for images in table.get_column("images")] == [0, 2, 1, 0]
    assert rollout_table(RunFolder(tmp_path), 2) is None


def test_a_resumed_run_keeps_its_id_and_may_change_its_logger(train):
    def crash_at(last):
        def crash(step):
            if step == last:
                raise ConnectionAbortedError

        return crash

    settings = "train.steps=6", "train.save_every=2"
    for logger, step in ("local", 3), ("wandb", 5):
        with pytest.raises(ConnectionAbortedError):
            train(*settings, f"logger={logger}", after_step=crash_at(step))
    folder = train(*settings, "logger=wandb")
    broken, whole = attempts(folder)
    assert broken.run.run_id == whole.run.run_id and broken.exit_codes == [1]
    assert [row["step"] for row in broken.history] == [0, 1, 2, 3, 4, 5]
    assert whole.metrics() == logged(folder)
    (newest,) = (folder / "wandb" / "latest-run").glob("*.wandb")
    assert newest.resolve().parent == max(folder.glob("wandb/offline-run-*"))
    assert compose_config(["logger=wandb", "logger.project=x"]).output_dir == "outputs/default"


def test_without_a_login_it_goes_offline_and_says_how_to_sync(train, never_online, capsys):
    folder = train("logger=wandb")
    assert never_online == ["offline"] and attempts(folder)[0].exit_codes == [0]
    output = capsys.readouterr().out
    assert "W&B has no login" in output
    arguments = output.rpartition("To upload this run: wandb ")[2].split()
    command = sys.executable, "-m", "wandb", *arguments, "--dry-run"
    environment = os.environ | {"WANDB_MODE": "offline"}
    listed = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Would sync 1 run" in listed.stderr
    assert json.loads((folder / "wandb.json").read_text())["id"] in listed.stderr


def test_a_server_out_of_reach_means_offline(train, never_online, monkeypatch, capsys):
    monkeypatch.setattr(wandb, "login", lambda **_: True)
    folder = train("logger=wandb")
    assert never_online == ["online", "offline"] and len(attempts(folder)[0].history) == 3
    assert "cannot start online, so it runs offline: no route" in capsys.readouterr().out


def kill_the_client(step):
    if step == 1:
        (core,) = [child for child in psutil.Process().children() if child.name() == "wandb-core"]
        core.kill()


@pytest.mark.parametrize(
    ("override", "after_step"),
    [("logger.project=a/b", lambda step: None), ("seed=0", kill_the_client)],
    ids=["refused at the start", "killed midway"],
)
def test_a_failure_of_wandb_never_ends_training(train, capsys, override, after_step):
    folder = train("logger=wandb", "train.steps=3", override, after_step=after_step)
    assert len(read_jsonl(folder / "metrics.jsonl")) == read_summary(folder)["steps"] == 3
    assert capsys.readouterr().out.count("W&B failed") == 1


def test_wandb_mode_disabled_is_obeyed(train, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert not attempts(train("logger=wandb")) and "W&B" not in capsys.readouterr().out
