"""No task writes over its input, or over a file that it did not write."""

import resource

import pytest

from common.config.load import compose_config
from common.errors import UserError
from common.files import aside_of, move_into_place
from common.tracking.run_folder import open_run_folder
from tests.helpers import run_here

ROW = '{"question": "One?", "options": ["x", "y"], "answer": "A", "response": "A"}\n'


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.jsonl").write_text(ROW)
    (tmp_path / "out").mkdir()


@pytest.mark.parametrize(
    "setting",
    [
        "dataset.path=out/questions.jsonl",
        "dataset.path=link.jsonl",
        "dataset.validation_path=out/../out/questions.jsonl",
        "+task.against.file=out/questions.jsonl",
    ],
)
def test_a_check_does_not_write_over_its_input(tmp_path, setting):
    command = "task=check", "model=tiny", "dataset=file", "dataset.path=q.jsonl"
    with open_run_folder(config := compose_config([*command, "output_dir=out"])) as folder:
        folder.write_setup(config)
    (tmp_path / "out/questions.jsonl").write_text(ROW)
    (tmp_path / "link.jsonl").symlink_to("out/questions.jsonl")
    with pytest.raises(UserError, match=f"{setting.lstrip('+')} would be overwritten"):
        run_here("out", *command, setting)
    assert (tmp_path / "out/questions.jsonl").read_text() == ROW


def test_nothing_is_added_to_a_folder_whose_tables_are_the_questions(tmp_path):
    with pytest.raises(UserError, match=r"dataset\.path=\. would be overwritten or added to"):
        run_here(".", "task=check", "model=tiny", "dataset=file", "dataset.path=.")


@pytest.mark.parametrize(
    ("task", "name"),
    [
        *(("train", name) for name in ("report.html", "skipped.jsonl", "screened.json", "images")),
        *(("check", name) for name in ("skipped.jsonl", "overlap.jsonl")),
        *(("eval", name) for name in ("results.md", "inputs.json")),
        ("probe", "probe.svg"),
    ],
)
def test_a_users_own_file_is_left_alone(tmp_path, task, name):
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(UserError, match=name):
        run_here("out", f"task={task}", "model=tiny", "dataset.limit=2", "train.steps=0")
    assert (tmp_path / "out" / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "plan/summary.json"])
def test_a_plans_folder_does_not_make_every_file_in_it_ours(tmp_path, name):
    with open_run_folder(plan := compose_config(["task=plan", "output_dir=out"])) as folder:
        folder.write_setup(plan)
        folder.write_summary({})
    (tmp_path / "out/plan").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(UserError, match=name.rpartition("/")[2]):
        run_here("out", "model=tiny")
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_a_model_that_is_replaced_keeps_the_users_files_and_none_of_its_own(tmp_path):
    best = tmp_path / "best"
    old = "model-00001-of-00002.safetensors", "model.safetensors.index.json", "config.json"
    for folder, names in [
        (best, [*old, "README.md", "eval/summary.json"]),
        (aside_of(best), ["model.safetensors", "config.json"]),
    ]:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(folder.name)
    move_into_place(best)
    assert {str(p.relative_to(best)): p.read_text() for p in best.rglob("*.*")} == {
        **dict.fromkeys(["README.md", "eval/summary.json"], "best"),
        **dict.fromkeys(["model.safetensors", "config.json"], ".best.partial"),
    }
    assert not list(tmp_path.glob(".best*"))


@pytest.mark.parametrize("room", [0, 50_000])
@pytest.mark.parametrize("task", ["train", "eval", "check"])
def test_a_disk_that_is_full_from_the_start_gets_a_message(tmp_path, task, room):
    import common.assembly.training  # noqa: F401

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(UserError) as failure:
            run_here("out", f"task={task}", "model=tiny", "dataset.limit=2")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Make room" in str(failure.value) and not list(tmp_path.glob("out/*.partial"))


def test_a_start_that_is_made_again_leaves_the_users_files(tmp_path):
    with open_run_folder(config := compose_config(["output_dir=out"])) as folder:
        folder.write_setup(config)
    folder.start.mkdir()
    for name in "README.md", "model.safetensors":
        (folder.start / name).touch()
    with open_run_folder(compose_config(["output_dir=out", "seed=1"])):
        assert not folder.start.exists()
    assert [path.name for path in tmp_path.glob("out/*/*")] == ["README.md"]
