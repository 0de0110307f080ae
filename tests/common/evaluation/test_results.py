import numpy as np
import pytest
from scipy import stats

from common.data.question import Question
from common.evaluation.results import describe_results, summarize_predictions
from common.evaluation.rotation import rotations


def prediction(dataset, name, answer, gold="A", rotation=0, cut_off=False):
    known = {"dataset": dataset, "question_id": name, "rotation": rotation, "cut_off": cut_off}
    return known | {"answer": answer, "gold": gold, "correct": answer == gold}


def test_each_benchmark_counts_the_same_whatever_its_size():
    large = [prediction("large", n, "A" if n < 9 else "B") for n in range(10)]
    small = [prediction("small", 0, "A"), prediction("small", 1, None, cut_off=True)]
    summary = summarize_predictions(large + small, rotated=False)
    assert summary["accuracy"] == pytest.approx((0.9 + 0.5) / 2)
    assert summary["unreadable"] == summary["cut_off"] == 0.25
    wilson = stats.binomtest(9, 10).proportion_ci(method="wilson")
    assert summary["benchmarks"]["large"]["accuracy_interval"] == pytest.approx(tuple(wilson))
    assert "| average" in describe_results(summary)


def test_the_averages_interval_holds_the_truth_about_95_times_in_100():
    rng, chances, held = np.random.default_rng(0), {"a": 0.3, "b": 0.6, "c": 0.75}, []
    for _ in range(400):
        records = [
            prediction(name, n, "A" if rng.random() < chance else "B")
            for name, chance in chances.items()
            for n in range(60)
        ]
        low, high = summarize_predictions(records, rotated=False)["accuracy_interval"]
        held.append(low < 0.55 < high)
    assert 0.92 < np.mean(held) < 0.98


def test_rotation_puts_the_right_option_under_each_letter_once():
    forms = rotations(Question("q", "Which?", ("w", "x", "y", "z"), "B"))
    assert [form.gold for form in forms] == list("BCDA")
    assert {form.options["ABCD".index(form.gold)] for form in forms} == {"x"}


@pytest.mark.parametrize(
    "options", [("1", "None of the above"), ("1", "2", "Both A and B"), ("A", "B"), ()]
)
def test_options_that_depend_on_their_order_stay(options):
    asked = Question("q", "Which?", options, "A")
    assert rotations(asked) == [asked]


def test_rotation_exposes_a_favourite_letter():
    records = [
        prediction("set", n, "A", gold, rotation)
        for n in range(5)
        for rotation, gold in enumerate("ABCD")
    ]
    summary = summarize_predictions(records, rotated=True)
    rotation = summary["benchmarks"]["set"]["rotation"]
    assert (summary["accuracy"], rotation["accuracy"], rotation["always_right"]) == (1, 0.25, 0)
    assert "A: 100% of answers, 25% of golds" in describe_results(summary)
