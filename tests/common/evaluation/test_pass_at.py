import math
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.question import Question
from common.evaluation.accuracy import AccuracyStudy, Reply
from common.evaluation.columns import MOST_ROWS
from common.evaluation.pass_at import pass_at_each_k, shown_ks
from common.evaluation.results import describe_results, summarize_predictions
from common.models.prompt import Decoding


def lines(dataset, outcomes):
    """`outcomes` has, for each question, whether each sample is right."""
    known = {"dataset": dataset, "rotation": 0, "cut_off": False, "answer": "A"}
    return [
        known | {"question_id": f"{dataset}/{n}", "sample": sample, "correct": bool(is_right)}
        for n, of_question in enumerate(outcomes)
        for sample, is_right in enumerate(of_question)
    ]


def summary_of(study, questions, answer):
    def respond(asked, samples, decoding, seed):
        return [[Reply("", answer(one, n), False, 1) for n in range(samples)] for one in asked]

    records = [line for own in study.records(questions, respond) for line in own]
    return study.among(questions).summarize(records)


def choice(name, source="set", **columns):
    return Question(name, "Which?", ("x", "y", "z"), "A", columns=columns, source=source)


@given(st.lists(st.booleans(), min_size=1, max_size=9))
def test_the_estimate_is_the_share_of_all_picks_that_hold_a_right_response(outcomes):
    counted = [fmean(map(any, combinations(outcomes, k + 1))) for k in range(len(outcomes))]
    assert list(pass_at_each_k(sum(outcomes), len(outcomes))) == counted


@given(st.floats(0, 1), st.integers(1, 30))
def test_the_estimate_is_unbiased(chance, n):
    weights = [math.comb(n, c) * chance**c * (1 - chance) ** (n - c) for c in range(n + 1)]
    expected = np.dot(weights, [pass_at_each_k(c, n) for c in range(n + 1)])
    assert expected == pytest.approx(1 - (1 - chance) ** np.arange(1, n + 1), abs=1e-9)


def test_many_samples_do_not_overflow():
    assert pass_at_each_k(1, 2000) == tuple(k / 2000 for k in range(1, 2001))


def test_a_table_shows_a_few_k_from_one_to_all():
    assert [shown_ks(n) for n in (1, 2, 10, 16, 64)] == [
        *([1], [1, 2], [1, 2, 4, 8, 10], [1, 2, 4, 8, 16], [1, 4, 16, 64])
    ]


def test_each_benchmark_counts_the_same_at_every_k():
    records = lines("large", [[1, 0, 0]] * 9) + lines("small", [[0, 0, 0], [1, 1, 0]])
    summary = summarize_predictions(records, rotated=False)
    assert (summary["questions"], summary["samples"]) == (11, 3)
    assert summary["benchmarks"]["small"]["pass_at"] == {"1": 1 / 3, "2": 0.5, "3": 0.5}
    assert summary["pass_at"] == pytest.approx({"1": 1 / 3, "2": 7 / 12, "3": 0.75})
    assert summary["accuracy"] == summary["pass_at"]["1"]
    assert "75.0% (" in describe_results(summary).splitlines()[-1]


def test_intervals_hold_the_truth_though_a_questions_responses_go_together():
    """Questions are mostly easy or mostly hard. Counting responses would hold it far less often."""
    rng, truth, held = np.random.default_rng(0), {"1": 0.5, "2": 0.625}, []
    for _ in range(300):
        outcomes = rng.random((50, 6)) < rng.beta(0.5, 0.5, (50, 1))
        intervals = summarize_predictions(lines("set", outcomes), False)["pass_at_interval"]
        held.append([intervals[k][0] < share < intervals[k][1] for k, share in truth.items()])
    assert all(0.91 < share < 0.995 for share in np.mean(held, axis=0))


def test_one_response_is_greedy_and_several_follow_the_settings():
    calls = []

    def respond(asked, samples, decoding, seed):
        calls.append((decoding, seed))
        return [[Reply("A", "A", False, 7)] * samples for _ in asked]

    settings = {"temperature": 0.5, "top_p": 0.9, "top_k": 5}
    (greedy,) = AccuracyStudy(9, True, **settings).records([choice("q")], respond)
    assert calls == [(Decoding(9, greedy=True), 0)] and "sample" not in greedy[0]
    (sampled,) = AccuracyStudy(9, True, samples=2, **settings).records([choice("q")], respond)
    assert {decoding for decoding, _ in calls[1:]} == {Decoding(9, **settings)}
    assert len({seed for _, seed in calls[1:]}) == 3
    assert [(line["rotation"], line["sample"], line["correct"]) for line in sampled] == [
        (rotation, sample, rotation == 0) for rotation in range(3) for sample in range(2)
    ]


def test_always_right_is_about_one_response_to_each_order():
    questions = [choice("q"), Question("open", "How many?", (), "2", source="set")]
    study = AccuracyStudy(9, True, samples=4)
    summary = summary_of(study, questions, lambda form, n: form.gold if n == 0 else "A")
    rotation = summary["benchmarks"]["set"]["rotation"]
    assert (rotation["questions"], rotation["accuracy"], rotation["always_right"]) == (1, 0.5, 0.25)


def test_a_columns_value_has_the_figures_of_a_benchmark_of_its_questions():
    questions = [choice(str(n), source=f"level{n % 2}", level=n % 2) for n in range(7)]
    study = AccuracyStudy(9, True, samples=3, by=["level"])
    summary = summary_of(study, questions, lambda form, n: "AB"[int(form.id) > n])
    assert summary["by"] == {"level": {n: summary["benchmarks"][f"level{n}"] for n in "01"}}


def test_a_table_keeps_the_values_with_the_most_questions():
    cells = [*range(100), 99, *["x" * 500] * 2]
    questions = [choice(str(n), topic=cell) for n, cell in enumerate(cells)]
    summary = summary_of(AccuracyStudy(9, False, by=["topic"]), questions, lambda *_: "A")
    _, table, remark = describe_results(summary).split("\n\n")
    rows = table.splitlines()[2:]
    assert len(rows) == MOST_ROWS and rows[-2].startswith("| 99 ") and len(rows[-1]) < 140
    assert len(summary["by"]["topic"]) == 101 and "all 101" in remark
