"""A report replaces only what we wrote, and reads only what we wrote."""

import re
import shutil

import pytest

from common.config.load import compose_config
from common.errors import UserError
from common.reporting.sweep_jobs import read_sweep
from common.sweeping.plan import Job, Sweep
from common.sweeping.running import run_sweep
from common.tasks.dispatch import run_task
from tests.common.reporting.released import contents, released
from tests.common.reporting.sweep_folders import read_csv, write_sweep

FIGURE = "figures/means_accuracy_after"


def report(folder, *overrides):
    run_task(compose_config(["task=report", f"input={folder}", *overrides]))


@pytest.fixture
def sweep(tmp_path):
    return write_sweep(tmp_path / "sweep", {"a": [0.1, 0.2]})


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = write_sweep(tmp_path_factory.mktemp("reported"), {"a": [0.1, 0.2]})
    report(folder)
    return folder


@pytest.mark.parametrize(
    "name", ["report.html", "report.csv", "report.tex", f"{FIGURE}.svg", f"{FIGURE}.pdf", "figures"]
)
def test_a_users_file_stops_a_sweeps_report_before_anything_is_written(sweep, name):
    (sweep / name).parent.mkdir(exist_ok=True)
    (sweep / name).write_text("metric,mean\nmine,1\n")
    before = contents(sweep)
    with pytest.raises(UserError, match=f"{re.escape(str(sweep / name))}:.*Move it.*output_dir="):
        report(sweep)
    assert contents(sweep) == before


def test_an_edited_report_is_the_users(reported, tmp_path):
    sweep = shutil.copytree(reported, tmp_path / "sweep")
    edits = {
        "report.html": (b"jobs finished", b"jobs are done"),
        "report.csv": (b"\r\n", b",my note\r\n"),
        "report.tex": (b"$15.0$", rb"$\mathbf{15.0}$"),
        f"{FIGURE}.svg": (b">reward<", b">Reward<"),
    }
    for name, edit in edits.items():
        (sweep / name).write_bytes((sweep / name).read_bytes().replace(*edit))
    with pytest.raises(UserError) as refusal:
        report(sweep)
    assert all(name in str(refusal.value) for name in edits) and ".pdf" not in str(refusal.value)


def test_our_own_report_is_replaced_wherever_it_was_copied(reported, tmp_path):
    output = shutil.copytree(reported, tmp_path / "output")
    (output / "figures/mine.svg").write_text("mine")
    before = contents(output)
    report(write_sweep(tmp_path / "sweep", {"b": [0.5, 0.7]}), f"output_dir={output}")
    changed = {path for path, content in contents(output).items() if content != before[path]}
    assert changed == {*output.glob("report.*"), *output.glob(f"{FIGURE}.*")} and len(changed) == 5


@pytest.mark.slow
@pytest.mark.parametrize(("name", "new"), [("single", "Legend"), ("sweep", "Training curves")])
def test_a_report_of_the_first_release_is_replaced(tmp_path, name, new):
    folder = released(name, tmp_path)
    report(folder)
    assert new in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("kind", ["file", "folder", "link"])
def test_a_runs_report_spares_what_a_user_keeps_under_its_name(tmp_path, kind):
    run, page = released("sft", tmp_path), tmp_path / "report.html"
    make = {"file": page.touch, "folder": page.mkdir, "link": lambda: page.symlink_to("away")}
    make[kind]()
    before = page.lstat()
    with pytest.raises(UserError, match=re.escape(str(page))):
        report(run, f"output_dir={tmp_path}")
    assert page.lstat().st_ino == before.st_ino


@pytest.mark.parametrize("fault", ["a user's file", "a full disk"])
def test_a_sweep_whose_report_cannot_be_written_still_succeeds(
    tmp_path, capsys, monkeypatch, fault
):
    def fail(*_):
        raise OSError(28, "No space left on device")

    if fault == "a full disk":
        monkeypatch.setattr("common.reporting.sweep_report.write_sweep_report", fail)
    (tmp_path / "report.tex").write_text("mine")
    job = Job(tmp_path / "seed-0", {"seed": "0"}, [], compose_config(["model=tiny"]))
    run_sweep(Sweep(None, "label", tmp_path, "command", {}, [job]), lambda jobs: iter([None]))
    output = capsys.readouterr().out
    assert (tmp_path / "report.tex").read_text() == "mine"
    assert f"task=report input={tmp_path}" in output and "Every job has finished" in output


def test_strays_in_rollouts_change_nothing(tmp_path):
    run = released("single", tmp_path)
    (run / "metrics.jsonl").write_text("")
    report(run)
    clean = (run / "report.html").read_text("utf-8")
    for name in "000001_copy", "000001 (1)", "1", "0000009", "00000٩", "-00001", "":
        shutil.copy(run / "rollouts/step_000002.jsonl", run / f"rollouts/step_{name}.jsonl")
    (run / "rollouts/notes.txt").write_text("mine")
    (run / "rollouts/step_000007.jsonl").mkdir()
    (run / "rollouts/step_000008.jsonl").touch()
    report(run)
    assert (run / "report.html").read_text("utf-8") == clean


@pytest.mark.parametrize("name", ["metrics.jsonl", "rollouts/step_000002.jsonl"])
@pytest.mark.parametrize("line", ["[1]", '{"note": "mine"}'])
def test_a_foreign_line_under_one_of_our_names_is_named(tmp_path, name, line):
    run = released("single", tmp_path)
    (run / "metrics.jsonl").write_text("")
    (run / name).write_text(f"{line}\n")
    with pytest.raises(UserError, match=f"{name}, line 1 is not as training wrote it"):
        report(run)


def test_strays_in_a_folder_of_runs_are_no_jobs(tmp_path):
    runs = released("sweep", tmp_path)
    for path in runs / "sweep.json", *runs.glob("*/metrics.jsonl"):
        path.unlink()
    (runs / "configs").mkdir()
    config = (runs / "seed-0/config.yaml").read_text()
    (runs / "configs/config.yaml").write_text(config.replace("seed: 0", "seed: 7"))
    (runs / "odd/config.yaml").mkdir(parents=True)
    (runs / "config.yaml").write_text("mine: 1")
    (runs / "seed-0/metrics.jsonl").write_text("[1]\n")
    report(runs)
    assert [(row["seeds"], row["missing"]) for row in read_csv(runs)] == [("2", "0")]
    assert "The steps of seed-0 are left out" in read_sweep(runs).notes[-1]


def test_a_sweep_starts_beside_strays_but_not_over_a_users_listing(tmp_path):
    config = compose_config(["task=plan"])
    sweep = Sweep(None, "x", tmp_path, "", {}, [Job(tmp_path / "a", {"seed": "0"}, [], config)])
    (tmp_path / "environment.json").write_text("{}")
    run_sweep(sweep, lambda jobs: iter([None]))
    listing = (tmp_path / "sweep.json").read_text().replace('"values": {', '"values": 1, "x": {')
    (tmp_path / "sweep.json").write_text(listing)
    with pytest.raises(UserError, match=r"sweep\.json is damaged or not ours"):
        run_sweep(sweep, lambda jobs: iter([None]))
