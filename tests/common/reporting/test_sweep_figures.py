"""A sweep's figures and training curves, and the metrics that come from its steps."""

from urllib.parse import unquote, urlparse
from xml.etree import ElementTree

import pytest

from common.errors import UserError
from common.files import write_jsonl
from common.reporting.sweep_formats import as_latex, as_text
from common.reporting.sweep_jobs import read_sweep
from common.reporting.sweep_notes import cautions
from common.reporting.sweep_report import write_sweep_report
from tests.browser import open_page
from tests.common.reporting.sweep_folders import UNFINISHED, table_of, verdicts, write_sweep

ODD = "reward/$x^$ my_accuracy"


def log(job, key, values):
    job.mkdir(exist_ok=True)
    lines = ({"step": step, key: value} for step, value in enumerate(values, start=1))
    write_jsonl(job / "metrics.jsonl", lines)


def logged_sweep(folder, key, curves):
    """`curves` has, for each setting, each seed's values."""
    summary = {"accuracy_after": 0.5, "validation_questions": 1200}
    write_sweep(folder, {name: [summary] * len(of) for name, of in curves.items()})
    for n, values in enumerate(values for of in curves.values() for values in of):
        log(folder / f"job{n}", key, values)
    return folder


def curves_of(folder):
    from common.reporting.sweep_curves import draw_training

    (figure,) = draw_training(read_sweep(folder), []).values()
    return figure.axes[0], [text.get_text() for text in figure.legends[0].texts]


def test_the_page_links_its_tables_and_each_figure_with_named_axes(tmp_path, browser):
    curves = {"$a$": [[0, 1], [0, 2]], "_答 \ud800": [[1, 3], [1, 5]]}
    sweep, output = logged_sweep(tmp_path / "sweep", ODD, curves), tmp_path / "out #1"
    with open_page(write_sweep_report(sweep, ODD, output_dir=output), browser) as page:
        links = page.locator("a[href]").evaluate_all("(links) => links.map((link) => link.href)")
        assert "validated on 1,200 questions" in page.inner_text("section")
        assert page.evaluate("[...document.images].map((i) => i.naturalWidth > 0)") == [True] * 3
    files = {str(path) for path in output.rglob("*.*") if path.name != "report.html"}
    assert {unquote(urlparse(link).path) for link in links} == files and len(files) == 8
    for kind, axes in {
        "means": {ODD, "reward", "$a$"},
        "differences": {f"{ODD} minus the baseline's", "reward"},
        "curves": {"step", ODD, "$a$ (2 seeds)", "_答   (2 seeds)"},
    }.items():
        (svg,) = output.glob(f"figures/{kind}_*.svg")
        assert axes <= set(ElementTree.parse(svg).getroot().itertext())
        pdf = svg.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


def test_a_curve_is_the_mean_of_the_finished_seeds_in_a_band_of_their_range(tmp_path):
    curves = {"a": [[0.1, 0.2], [0.3, 0.8], [0.9]], "b": [[0.5, 0.6, 0.7], [0.1, 0.2]]}
    logged_sweep(tmp_path, "reward/accuracy", curves)
    for job in "job2", "job3", "job4":
        (tmp_path / job / "summary.json").unlink()
    axes, names = curves_of(tmp_path)
    assert names == ["a (2 seeds)", "b (2 seeds, unfinished)"]
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[1, 20], [2, 50]],
        [[1, 30], [2, 40]],
    ]
    corners = {tuple(corner) for corner in axes.collections[0].get_paths()[0].vertices}
    assert corners == {(1, 10), (1, 30), (2, 20), (2, 80)}


def test_a_validation_curve_starts_before_training_and_a_long_one_stays_small(tmp_path):
    write_sweep(tmp_path, {"short": [{"accuracy_before": 0.25}], "long": [{}]})
    log(tmp_path / "job0", "eval/accuracy", [None, 0.5])
    log(tmp_path / "job1", "eval/accuracy", [0, 1] * 500)
    short, long = curves_of(tmp_path)[0].lines
    assert short.get_xydata().tolist() == [[0, 25], [2, 50]]
    assert long.get_ydata().tolist() == [50] * 100


def test_a_key_of_the_steps_is_compared_at_the_last_step_of_finished_jobs(tmp_path):
    logged_sweep(tmp_path, "loss", {"a": [[9, 1], [9, 2], [9, float("nan")], [9]]})
    (tmp_path / "job3/summary.json").unlink()
    table = table_of(tmp_path, "loss")
    assert table.rows[0].values == {"0": 1, "1": 2}
    assert table.rows[0].missing == {"2": "no value", "3": "not finished"}
    assert "the last step that logged it" in as_text(table)
    with pytest.raises(UserError, match=r"accuracy_after, .*from metrics\.jsonl, step, loss\.$"):
        table_of(tmp_path, "los")


@pytest.mark.parametrize(
    ("key", "verdict"), [("eval/accuracy", "better"), ("eval/unfaithful", "worse"), (ODD, "higher")]
)
def test_only_our_own_shares_have_a_better_side(tmp_path, key, verdict):
    logged_sweep(tmp_path, key, {"a": [[0.1], [0.2]], "b": [[0.8], [0.901]]})
    assert verdicts(table_of(tmp_path, key)) == ["baseline", verdict]


def test_an_empty_interval_is_explained(tmp_path, browser):
    write_sweep(tmp_path, {"a": [0.5, 0.5], "b": [0.6, 0.6], "c": [0.7, UNFINISHED]})
    table = table_of(tmp_path)
    assert any("the same value for reward=a; reward=b" in note for note in cautions(table))
    assert "An interval is empty where there is one seed" in as_latex(table, [])
    with open_page(write_sweep_report(tmp_path), browser) as page:
        intervals = page.locator("td:is(:nth-child(4), :nth-child(6))").all_inner_texts()
        assert intervals == ["seeds agree", "", *["seeds agree"] * 2, *["one seed"] * 2]


def test_evaluations_give_their_numbers_of_questions(tmp_path):
    results = {str(n): [{"accuracy": 0.5, "questions": n}] for n in (10, 20)}
    table = table_of(write_sweep(tmp_path, results))
    assert all(
        "evaluated on 10 to 20 questions" in t for t in (as_text(table), as_latex(table, []))
    )
    assert "different numbers of questions" in cautions(table)[-1]
