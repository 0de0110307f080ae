import shutil

import pytest

from common.config.load import compose_config
from common.errors import UserError
from common.tasks.dispatch import run_task
from tests.common.reporting.sweep_folders import read_csv, write_sweep
from tests.helpers import QUICK, read_summary, run_here

RESULTS = {"outcome": [{"accuracy_after": 0.5, "seconds": 7}], "scs": [{"seconds": 9}]}


def report(*overrides):
    run_task(compose_config(["task=report", *overrides]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for samples in (2, 4):
        quick = *QUICK, "reward=outcome", "train.warm_start.steps=0", "train.steps=1"
        run_here(folder / f"of{samples}", *quick, f"rollout.samples={samples}", page=True)
    return folder


@pytest.mark.parametrize("spelling", ["input={}", "input=[{}]"])
def test_the_report_goes_into_the_sweeps_folder(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    write_sweep(tmp_path / "sweep", RESULTS)
    report(spelling.format("sweep"))
    assert [path.name for path in tmp_path.iterdir()] == ["sweep"]
    assert {path.suffix for path in tmp_path.glob("sweep/report.*")} == {".html", ".csv", ".tex"}


def test_the_metric_the_baseline_and_the_folder_can_be_chosen(tmp_path):
    sweep, output = write_sweep(tmp_path / "sweep", RESULTS), tmp_path / "by" / "time"
    choices = "task.metric=seconds", "task.baseline=reward:scs", f"output_dir={output}"
    report(f"input={sweep}", *choices)
    assert [row["difference"] for row in read_csv(output)] == ["-2", ""]
    assert not list(sweep.glob("report.*"))


def test_real_runs_are_compared_by_their_configs(runs):
    report(f"input={runs}", "task.metric=seconds")
    rows = read_csv(runs)
    assert [row["rollout.samples"] for row in rows] == ["2", "4"]
    assert float(rows[1]["mean"]) == pytest.approx(read_summary(runs / "of4")["seconds"])


def test_a_single_run_gets_its_own_page(runs, tmp_path):
    page = runs / "of2" / "report.html"
    page.unlink(missing_ok=True)
    report(f"input={page.parent}")
    assert "of2" in page.read_text()
    assert not page.with_suffix(".csv").exists()
    in_place = page.read_text()
    page.unlink()
    report(f"input={page.parent}", f"output_dir={tmp_path}")
    assert (tmp_path / "report.html").read_text() == in_place and not page.exists()
    with pytest.raises(UserError, match="is a single run"):
        report(f"input={page.parent}", "task.metric=seconds")


def test_bad_folders_get_clear_errors(tmp_path):
    with pytest.raises(UserError, match=r"^task=report needs input=FOLDER"):
        report()
    with pytest.raises(UserError, match="holds no run"):
        report(f"input={tmp_path}")
    write_sweep(tmp_path, RESULTS)
    with pytest.raises(UserError, match="output_dir chooses where"):
        report(f"input={tmp_path}", f"output_dir={tmp_path / 'sweep.json' / 'below'}")


@pytest.mark.parametrize("text", ["seed: [", "seed: many"])
def test_a_damaged_config_is_named(runs, tmp_path, text):
    run = shutil.copytree(runs / "of2", tmp_path / "run")
    (run / "config.yaml").write_text(text)
    with pytest.raises(UserError, match=r"run/config\.yaml is damaged"):
        report(f"input={run}")
