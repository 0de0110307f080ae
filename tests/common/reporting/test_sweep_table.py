from pathlib import Path

import numpy as np
import pytest

from common.errors import UserError
from common.reporting.sweep_baseline import pair_settings
from common.reporting.sweep_jobs import Job, Sweep
from common.reporting.sweep_notes import cautions, describe_baseline
from common.reporting.sweep_table import Metric, build_table
from tests.common.reporting.sweep_folders import UNFINISHED, table_of, verdicts, write_sweep

BASE = [0.50, 0.60, 0.70]
GRID = {
    (algorithm, weight): BASE for algorithm in ("rloo", "grpo") for weight in ("0", "0.5", "a b")
}


def simulate(sweeps, effect=0.0):
    """Five settings, three seeds and 200 questions. A seed's luck is shared by its settings."""
    random = np.random.default_rng(0)
    for _ in range(sweeps):
        chances = 0.5 + random.normal(0, 0.05, 3) + random.normal(0, 0.02, (5, 3))
        chances[1:] += effect
        accuracies = random.binomial(200, chances) / 200
        jobs = [
            Job(Path(), (str(setting),), str(seed), {"accuracy": float(accuracy)}, None)
            for (setting, seed), accuracy in np.ndenumerate(accuracies)
        ]
        sweep = Sweep("simulated", ("key",), jobs)
        yield build_table(sweep, Metric("accuracy"), pair_settings(sweep, None))


def headlines(table):
    return [caution.partition(":")[0] for caution in cautions(table)]


@pytest.mark.slow
def test_with_no_true_difference_about_one_comparison_in_twenty_is_flagged():
    tables = list(simulate(1000))
    said = np.array([verdicts(table)[1:] for table in tables])
    flagged = np.isin(said, ["better", "worse", "better (weak)", "worse (weak)"])
    firm = np.isin(said, ["better", "worse"]).any(axis=1)
    intervals = [row.mean.interval for table in tables for row in table.rows if row.mean.interval]
    covered = np.mean([low < 0.5 < high for low, high in intervals])
    print(f"{flagged.mean()=:.4f} {flagged.any(axis=1).mean()=} {firm.mean()=} {covered=:.4f}")
    assert 0.04 < flagged.mean() < 0.06
    assert firm.mean() < 0.06 < flagged.any(axis=1).mean()
    assert 0.93 < covered < 0.97


def test_a_large_true_difference_is_found():
    said = [verdict for table in simulate(50, effect=0.25) for verdict in verdicts(table)[1:]]
    assert np.mean([verdict.startswith("better") for verdict in said]) > 0.85


def test_a_finding_among_many_comparisons_is_marked_as_weak(tmp_path):
    gain = [0.56, 0.70, 0.82]
    alone = table_of(write_sweep(tmp_path / "alone", {"a": BASE, "b": gain}))
    assert (verdicts(alone), headlines(alone)) == (["baseline", "better"], ["Few seeds"])
    noise = {name: [0.55, 0.52, 0.71] for name in "cde"}
    many = table_of(write_sweep(tmp_path / "many", {"a": BASE, "b": gain, **noise}))
    assert verdicts(many) == ["baseline", "better (weak)", *["not distinguishable"] * 3]
    assert "among 4, chance alone flags at least one in up to 19%" in cautions(many)[1]
    assert "(weak) do not survive" in cautions(many)[1]


def test_five_whole_seeds_and_one_comparison_need_no_warning(tmp_path):
    results = {"a": [0.5, 0.6, 0.7, 0.5, 0.6], "b": [0.4, 0.52, 0.6, 0.41, 0.5]}
    table = table_of(write_sweep(tmp_path, results))
    assert (verdicts(table), cautions(table)) == (["baseline", "worse"], [])


@pytest.mark.parametrize(
    ("base", "other", "verdict", "headline"),
    [
        ([0.1], [0.9], "too few seeds", "Too few seeds"),
        ([0.1, 0.2, None, None], [None, None, 0.8, 0.9], "too few seeds", "Too few seeds"),
        ([UNFINISHED] * 3, BASE, "too few seeds", "Missing, 3 of 6 jobs"),
        (BASE, [0.6, 0.7, 0.8], "no spread", "No spread"),
        (BASE, BASE, "not distinguishable", "Equal to the baseline on every seed"),
    ],
)
def test_what_cannot_be_tested_is_not_flagged(tmp_path, base, other, verdict, headline):
    table = table_of(write_sweep(tmp_path, {"a": base, "b": other}))
    assert verdicts(table)[1] == verdict
    assert headline in headlines(table)


def test_a_difference_pairs_by_seed_and_not_by_position(tmp_path):
    results = {"a": [UNFINISHED, 0.2, 0.4, 0.6], "b": [0.9, UNFINISHED, 0.5, 0.8]}
    table = table_of(write_sweep(tmp_path, results))
    row = table.rows[1]
    assert (row.difference.mean, row.difference.count) == (pytest.approx(0.15), 2)
    assert (row.mean.mean, row.mean.count) == (pytest.approx(2.2 / 3), 3)
    assert any("only the seeds that both sides have" in caution for caution in cautions(table))


def test_jobs_with_other_validation_questions_are_pointed_out(tmp_path):
    results = {str(n): [{"accuracy_after": 0.5, "validation_questions": n}] for n in (10, 20)}
    assert (
        "different numbers of questions" in cautions(table_of(write_sweep(tmp_path, results)))[-1]
    )


@pytest.mark.parametrize(
    ("listed", "typed", "baselines"),
    [
        (None, None, [0] * 6),
        ({"weight": "9"}, None, [0] * 6),
        ({"algorithm": "grpo", "weight": "0.50", "fixed": "1"}, None, [4] * 6),
        ({"weight": "0.5"}, None, [1, 1, 1, 4, 4, 4]),
        ({"weight": "0.5"}, "grpo", [3, 4, 5, 3, 4, 5]),
        (None, "weight:0.0", [0, 0, 0, 3, 3, 3]),
        (None, "weight=a b", [2, 2, 2, 5, 5, 5]),
        (None, "algorithm:grpo weight=.5", [4] * 6),
    ],
)
def test_the_baseline_may_leave_keys_open(tmp_path, listed, typed, baselines):
    table = table_of(write_sweep(tmp_path, GRID, ["algorithm", "weight"], listed), baseline=typed)
    assert [list(GRID).index(row.baseline) for row in table.rows] == baselines


def test_the_table_says_what_it_compares_with(tmp_path):
    results = GRID | {("sft", "0"): BASE}
    table = table_of(write_sweep(tmp_path, results, ["algorithm", "weight"]), baseline="0.5")
    assert "with weight=0.5 at the same algorithm," in describe_baseline(table)
    assert verdicts(table)[-1] == "no baseline"


@pytest.mark.parametrize("typed", ["ppo", "true", "noise:true noise:false", "false false", " "])
def test_an_unknown_or_ambiguous_baseline_is_refused_with_the_choices(tmp_path, typed):
    results = {("true", "false"): BASE, ("false", "true"): BASE}
    with pytest.raises(UserError, match=r"KEY:VALUE.*\n  noise: true, false\n  share: false, true"):
        table_of(write_sweep(tmp_path, results, ["noise", "share"]), baseline=typed)


def test_the_metric_is_any_number_of_the_summaries(tmp_path):
    summary = {"accuracy": 0.5, "seconds": 7, "sets": {"a": {"accuracy": 0.25}}, "model": "m"}
    write_sweep(tmp_path, {"a": [summary]})
    assert table_of(tmp_path).rows[0].values == {"0": 0.5}
    assert table_of(tmp_path, "sets.a.accuracy").rows[0].values == {"0": 0.25}
    with pytest.raises(UserError, match=r"Use one of accuracy, seconds, sets\.a\.accuracy\.$"):
        table_of(tmp_path, "model")


def test_a_sweep_without_validation_says_what_else_can_be_compared(tmp_path):
    table = table_of(write_sweep(tmp_path, {"a": [{"accuracy_after": None, "seconds": 7}]}))
    assert cautions(table)[0].endswith("task.metric can be seconds.")
