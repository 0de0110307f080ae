from statistics import fmean

import pytest

from tests.helpers import read_jsonl, read_summary, run_here


def test_the_curve_is_the_mean_number_of_distinct_answers(warm_tiny, tmp_path):
    asked = "task=probe", "model=tiny", "dataset.limit=16", "task.ratios=[0.9,0,0.5]"
    run = run_here(tmp_path, *asked, f"model.name={warm_tiny}")
    lines, curve = (
        read_jsonl(run / "probe.jsonl"),
        read_summary(run)["benchmarks"]["shapes"]["curve"],
    )
    assert len(lines) == 16 and [point["ratio"] for point in curve] == [0, 0.5, 0.9]
    for number, point in enumerate(curve):
        answers = [line["cuts"][number]["answers"] for line in lines]
        distinct = fmean(len(set(four) - {None}) + four.count(None) for four in answers)
        assert {len(four) for four in answers} == {4}
        # This model picks its letter at random, so a cut that kept the letter would show as 1.
        assert 2 < point["distinct"] == pytest.approx(distinct)
    assert all(line["cuts"][1]["kept_tokens"] == line["tokens"] // 2 for line in lines)
    assert "shapes (16)" in (run / "probe.svg").read_text()
    assert f"{curve[0]['distinct']:.2f}" in (run / "results.md").read_text()
