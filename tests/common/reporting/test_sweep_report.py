import base64
from xml.etree import ElementTree

import pytest

from common.reporting.sweep_report import write_sweep_report
from tests.browser import open_page
from tests.common.reporting.sweep_folders import SLEEP, UNFINISHED, read_csv, write_sweep

RESULTS = {
    "outcome": [0.50, 0.60, 0.70],
    "scs": [0.60, 0.71, 0.79],
    "rlrr": [0.55, UNFINISHED, 0.66],
    "both": [UNFINISHED] * 3,
}
SCRIPT = "<script>alert(1)</script>"


def cells(page):
    return [row.locator("td").all_inner_texts() for row in page.locator("tbody tr").all()]


def plot_texts(page):
    sources = [image.get_attribute("src") for image in page.locator("img").all()]
    plots = [ElementTree.fromstring(base64.b64decode(src.partition(",")[2])) for src in sources]
    return [set(plot.itertext()) for plot in plots]


def test_the_csv_has_the_textbook_figures_of_the_sleep_data(tmp_path):
    results = {
        name: [{"sleep": x} for x in drug] for name, drug in zip("ba", SLEEP[::-1], strict=True)
    }
    write_sweep_report(write_sweep(tmp_path, results), metric="sleep")
    first, second = read_csv(tmp_path)
    names = ("mean", "low", "high", "difference", "difference_low", "difference_high", "p")
    expected = (0.75, -0.5297804, 2.0297804, -1.58, -2.4598858, -0.7001142, 0.00283289)
    assert [float(second[name]) for name in names] == pytest.approx(expected, abs=1e-7)
    assert (second["verdict"], second["baseline"], second["pairs"]) == ("lower", "reward=b", "10")
    assert (first["verdict"], first["difference"], first["seed_8"]) == ("baseline", "", "4.6")


def test_every_format_marks_the_missing_cells(tmp_path, capsys, browser):
    path = write_sweep_report(write_sweep(tmp_path, RESULTS))
    printed = capsys.readouterr().out
    assert "Missing, 4 of 12 jobs: reward=rlrr seed=1 (not finished); reward=both" in printed
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert "scs 3 70.0 [46.3, 93.7] +10.0 [+7.5, +12.5] better" in lines
    assert "both 0 of 3 missing" in lines
    rows = read_csv(tmp_path)
    assert [row["missing"] for row in rows] == ["0", "0", "1", "3"]
    assert [row["seed_1"] for row in rows] == ["0.6", "0.71", "", ""]
    latex = (tmp_path / "report.tex").read_text()
    assert r"scs & 3 & $70.0$ & $[46.3, 93.7]$ & $+10.0$ & $[+7.5, +12.5]$ & better \\" in latex
    assert r"both & 0 of 3 &  &  &  &  & missing \\" in latex
    with open_page(path, browser) as page:
        assert "8 of 12 jobs finished" in page.inner_text("main")
        assert cells(page)[2] == [
            *("rlrr", "2 of 3", "60.5", "[-9.4, 130.4]", "+0.5", "[-56.7, +57.7]"),
            *("not distinguishable", "55.0", "missing", "66.0"),
        ]
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        assert all({"both", "missing"} <= texts for texts in plot_texts(page))


def test_users_text_stays_text_on_the_page(tmp_path, browser):
    values = [SCRIPT, '"><img src=x onerror=alert(1)>', "$\\frac{$", "答案 \ud800"]
    results = {value: [0.1 * n, 0.3] for n, value in enumerate(values)}
    write_sweep(tmp_path, results, keys=[SCRIPT], name=SCRIPT, command=SCRIPT)
    with open_page(write_sweep_report(tmp_path), browser) as page:
        assert [row[0] for row in cells(page)] == [*values[:3], "答案 ?"]
        assert page.inner_text("h1") == page.title() == f"Sweep: {SCRIPT}"
        assert page.inner_text("footer code") == page.inner_text("th") == SCRIPT
        assert page.locator("main script").count() == 0
        assert SCRIPT in plot_texts(page)[0]


def test_a_seeds_figure_leads_to_the_report_of_its_run(tmp_path, browser):
    sweep = write_sweep(tmp_path / "a #1 sweep?", RESULTS)
    (sweep / "job4" / "report.html").write_text("<title>the run</title>")
    with open_page(write_sweep_report(sweep, output_dir=tmp_path / "else"), browser) as page:
        assert page.locator("td a[href]").all_inner_texts() == ["71.0"]
        page.click("td a[href]")
        page.wait_for_url("**/job4/report.html")
        assert page.title() == "the run"


def test_a_numeric_key_gets_a_curve_for_each_value_of_the_others(tmp_path, browser):
    results = {
        (algorithm, lr): [0.2, 0.3 + float(lr)]
        for algorithm in ("rloo", "grpo")
        for lr in ("0.01", "1e-05", "0.001")
    }
    write_sweep(tmp_path, results, keys=["algorithm", "train.lr"])
    with open_page(write_sweep_report(tmp_path), browser) as page:
        assert {"train.lr", "1e-05", "algorithm", "rloo", "grpo"} <= plot_texts(page)[0]


def test_a_formula_stays_text_in_the_csv_and_a_negative_number_a_number(tmp_path):
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@A1", "\t=1", "-inf"]
    plain = ["-0.5", "-1e-06", 'a,"b"\nc', "a=b"]
    results = {value: [0.5 - 0.01 * n, 0.5] for n, value in enumerate(formulas + plain)}
    write_sweep_report(write_sweep(tmp_path, results, keys=["=key"]))
    rows = read_csv(tmp_path)
    assert [row["'=key"] for row in rows] == [f"'{formula}" for formula in formulas] + plain
    assert (rows[2]["difference"], rows[2]["baseline"]) == ("-0.01", "'=key==1+1")


def test_latex_is_escaped(tmp_path):
    results = {"[a,b]": [0.1, 0.2], "\\input{x}_50%&#$^~<|>--\n\n*": [0.3, UNFINISHED]}
    write_sweep_report(write_sweep(tmp_path, results, keys=["a_b"]))
    lines = (tmp_path / "report.tex").read_text().splitlines()
    assert lines[lines.index(r"\begin{table}") - 1].startswith("%")
    assert all(line.startswith("%") for line in lines[: lines.index(r"\begin{table}")])
    assert [line.partition(" & ")[0] for line in lines if " & " in line] == [
        r"a\_b",
        "{[}a,b]",
        r"\textbackslash{}input\{x\}\_50\%\&\#\$\textasciicircum{}\textasciitilde{}"
        r"\textless{}\textbar{}\textgreater{}{-}{-}  {*}",
    ]
    assert any(line.startswith(r"\caption{accuracy\_after (\%)") for line in lines)


def test_unfaithfulness_gets_its_own_table_where_lower_is_better(tmp_path):
    results = {
        reward: [{"accuracy_after": x, "unfaithful_after": x} for x in RESULTS[reward]]
        for reward in ("outcome", "scs")
    }
    write_sweep_report(write_sweep(tmp_path, results))
    assert [(row["metric"], row["verdict"]) for row in read_csv(tmp_path)[1::2]] == [
        ("accuracy_after", "better"),
        ("unfaithful_after", "worse"),
    ]


@pytest.mark.parametrize("result", [UNFINISHED, None])
def test_a_sweep_with_no_figure_still_gets_its_report(tmp_path, browser, result):
    write_sweep(tmp_path, {"outcome": [result], "scs": [result]})
    with open_page(write_sweep_report(tmp_path), browser) as page:
        assert [row[-2:] for row in cells(page)] == [["missing", "missing"]] * 2
        assert page.locator("img").count() == 0
