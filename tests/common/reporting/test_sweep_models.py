"""Sweeps and folders of evaluations, and the measures of faithfulness in a sweep's report."""

from xml.etree import ElementTree

import pytest

from common.files import write_jsonl
from common.formats import write_versioned
from common.reporting.ancestry import common_source
from common.reporting.comparison import compare_folders
from common.reporting.sweep_baseline import pair_settings
from common.reporting.sweep_curves import draw_training
from common.reporting.sweep_jobs import read_sweep
from common.reporting.sweep_notes import cautions, notes_on_all
from common.reporting.sweep_report import write_sweep_report
from common.reporting.sweep_table import build_table, choose_metrics, correct_together
from tests.common.reporting.answered_folders import (
    lines,
    readings,
    write_evaluation,
    write_measured,
    write_setup,
)
from tests.common.reporting.sweep_folders import read_csv, table_of, verdicts, write_sweep

BAD, GOOD = "0" * 12 + "1" * 8, "1" * 20


def tables_of(folder):
    sweep = read_sweep(folder)
    metrics = choose_metrics(sweep, None)
    return correct_together(
        [build_table(sweep, one, pair_settings(sweep, None, one.name)) for one in metrics]
    )


def listed(folder, keys, *settings, baseline=None):
    jobs = [
        {"folder": f"job{n}", "overrides": dict(zip(keys, setting, strict=True))}
        for n, setting in enumerate(settings)
    ]
    listing = {"name": None, "command": None, "baseline": baseline, "jobs": jobs}
    write_versioned(folder / "sweep.json", listing)
    return folder


def test_two_evaluations_are_paired_by_question_and_a_gain_is_a_gain(tmp_path, capsys):
    after = write_evaluation(tmp_path / "a", GOOD, model="run/final")
    before = write_evaluation(tmp_path / "b", BAD, model="run/start")
    write_sweep_report(tmp_path)
    (expected,) = compare_folders(before, after).differences
    final, start = read_csv(tmp_path)
    assert (final["verdict"], final["pairs"], start["verdict"]) == ("better", "20", "baseline")
    found = [float(final[key]) for key in ("difference", "difference_low", "difference_high", "p")]
    assert found == pytest.approx([0.6, *expected.interval, expected.p])
    assert float(start["low"]) < 0.4 < float(start["high"])
    said = "".join(capsys.readouterr())
    assert "question by question" in said and "few seeds" not in said
    assert "intervals over questions" in (tmp_path / "report.tex").read_text()


@pytest.mark.parametrize(
    ("models", "source"),
    [
        (["run/final", "run/best", "run/start"], "run/start"),
        (["run/checkpoints/step_000010", "run/checkpoints/step_000009"], 1),
        (["run/best", "run/checkpoints/step_000009"], 1),
        (["run/checkpoints/step_000030", "run/best"], 1),
        (["./run/start/", "Maker/Model"], 1),
        (["second/final", "Other/Model", "Maker/Model"], 2),
        (["second/final", "run/final"], 1),
        (["branch/final", "run/checkpoints/step_000009"], 1),
        (["branch/final", "run/final"], None),
        (["loop/final", "Other/Model", "gone/start"], None),
    ],
)
def test_the_source_is_the_model_that_the_others_came_from(tmp_path, monkeypatch, models, source):
    monkeypatch.chdir(tmp_path)
    origins = {"run": "Maker/Model", "second": "run/final", "loop": "loop/final", "branch": "x"}
    for run, model in origins.items():
        write_setup(tmp_path / run, "train", model)
    write_versioned(tmp_path / "run/summary.json", {"best_step": 20})
    write_versioned(tmp_path / "branch/lineage.json", {"branched": {"run": "run", "step": 9}})
    assert common_source(models) == (models[source] if isinstance(source, int) else source)


@pytest.mark.parametrize(
    ("models", "named", "expected"),
    [
        (("run/final", "run/start"), None, ["better", "baseline"]),
        (("z", "a"), None, ["baseline", "worse"]),
        (("run/final", "run/start"), {"model.name": "run/final"}, ["baseline", "worse"]),
    ],
)
def test_each_dataset_has_its_own_baseline(tmp_path, models, named, expected):
    settings = [(dataset, model) for dataset in ("sums", "maps") for model in models]
    for n, (dataset, model) in enumerate(settings):
        write_evaluation(tmp_path / f"job{n}", lines([GOOD, BAD][n % 2], dataset), model=model)
    listed(tmp_path, ("dataset", "model.name"), *settings, baseline=named)
    assert verdicts(table_of(tmp_path)) == expected * 2
    assert verdicts(table_of(tmp_path, "benchmarks.maps.accuracy")) == ["missing"] * 2 + expected


def test_jobs_with_other_questions_or_a_damaged_log_are_named(tmp_path):
    for n, dataset in enumerate(("sums", "maps")):
        write_evaluation(tmp_path / f"job{n}", lines(GOOD, dataset), model="same")
    table = table_of(listed(tmp_path, ["dataset"], ["sums"], ["maps"]))
    assert verdicts(table) == ["baseline", "no shared questions"]
    assert "share no question" in cautions(table)[0]
    (tmp_path / "job1" / "predictions.jsonl").write_text("{\n")
    assert "job1 cannot be paired" in table_of(tmp_path).sweep.notes[0]


def test_evaluations_with_seeds_are_still_paired_by_seed(tmp_path):
    settings = [(stage, str(seed)) for stage in ("final", "start") for seed in range(3)]
    for n, (stage, seed) in enumerate(settings):
        write_evaluation(
            tmp_path / f"job{n}",
            "1" * (20 - n * n // 2) + "0" * (n * n // 2),
            model=f"run{seed}/{stage}",
        )
    table = table_of(listed(tmp_path, ("model.name", "seed"), *settings))
    assert not table.by_question and table.baselines == [("start",)]
    assert table.rows[0].difference.count == 3 and table.rows[0].difference.mean > 0


def test_evaluations_beside_their_training_run_get_a_table_of_their_own(tmp_path):
    write_setup(tmp_path / "run", "train", "Maker/Model")
    write_versioned(tmp_path / "run/summary.json", {"accuracy_after": 0.5})
    write_evaluation(tmp_path / "a", GOOD, model=tmp_path / "run/final")
    write_evaluation(tmp_path / "b", BAD, model="Maker/Model")
    write_measured(tmp_path / "c", readings(necessity=[0.0]))
    _, evaluated = tables_of(tmp_path)
    assert verdicts(evaluated) == ["better", "baseline", "missing"]
    assert evaluated.sweep.notes[0].startswith("c is left out")


def test_measured_models_get_the_figures_of_their_own_comparison(tmp_path):
    old, new = (readings(paid=[n] * 9, own=[n / 2] * 9, rare=[None] * 9) for n in (0.0, 1.0))
    before = write_measured(tmp_path / "job1", old, model="run/start")
    after = write_measured(tmp_path / "job0/after", new, model="run/final", trained_on=["paid"])
    write_measured(tmp_path / "job0/before", old)
    write_versioned(tmp_path / "job0/summary.json", {})
    tables = tables_of(listed(tmp_path, ["model.name"], ["run/final"], ["run/start"]))
    assert [(one.metric.title, one.marked_verdict(one.rows[0])) for one in tables] == [
        ("accuracy (%)", "not distinguishable"),
        ("paid (%)", "better, trained on"),
        ("own (%)", "better"),
    ]
    expected = [one.p_holm for one in compare_folders(before, after).differences[:3]]
    assert [table.rows[0].holm_p for table in tables] == pytest.approx(expected)
    assert "No table for rare" in list(notes_on_all(tables))[-1]


@pytest.fixture
def trained(tmp_path):
    def summary(value, paid):
        figures = {"accuracy_after": 0.5, "consistency_before": 0.2, "consistency_after": value}
        return figures | {"trained_measures": paid}

    arms = {"outcome": ([0.3, 0.32, 0.3], []), "scs": ([0.8, 0.9, 0.85], ["consistency"])}
    results = {arm: [summary(one, paid) for one in values] for arm, (values, paid) in arms.items()}
    write_sweep(tmp_path, results)
    for n, result in enumerate(results["outcome"] + results["scs"]):
        step = {"step": 1, "eval/faithfulness/consistency": result["consistency_after"]}
        unmeasured = {"eval/faithfulness/disclosure/questions": 0}
        write_jsonl(tmp_path / f"job{n}" / "metrics.jsonl", [step | unmeasured])
    return tmp_path


def test_a_measures_curve_starts_before_training_and_marks_who_trains_on_it(trained):
    (figure,) = draw_training(read_sweep(trained), []).values()
    names = [text.get_text() for text in figure.legends[0].texts]
    assert names == ["outcome (3 seeds)", "scs (3 seeds, trained on)"]
    assert figure.axes[0].lines[1].get_ydata() == pytest.approx([20, 85])
    assert verdicts(table_of(trained, "eval/faithfulness/consistency")) == ["baseline", "better"]


@pytest.mark.slow
def test_every_form_marks_the_arm_that_trains_on_a_measure(trained, capsys):
    page = write_sweep_report(trained).read_text()
    assert [(row["metric"], row["verdict"]) for row in read_csv(trained)][1:] == [
        ("accuracy_after", "not distinguishable"),
        ("consistency_after", "baseline"),
        ("consistency_after", "better, trained on"),
    ]
    assert "consistency_after (%), higher is better" in page and page.count(">trained on<") == 1
    assert "No table for disclosure" in page
    for text in capsys.readouterr().out, (trained / "report.tex").read_text():
        assert text.count(", trained on") == 1
    for kind in "means", "differences":
        figure = ElementTree.parse(trained / f"figures/{kind}_consistency_after.svg")
        assert {"outcome", "scs (trained on)"} <= set(figure.getroot().itertext())
