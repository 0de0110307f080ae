import json
from dataclasses import asdict
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from common.evaluation import paired
from common.evaluation.paired import compare
from common.evaluation.paired_tests import exact_mcnemar, padded_t


def by_question(values):
    return {f"q{n}": value for n, value in enumerate(values)}


def changed(gained, lost, same):
    """Before and after."""
    return (
        by_question([0] * gained + [1] * lost + [1] * same),
        by_question([1] * gained + [0] * lost + [1] * same),
    )


def coverage(spans, truth):
    share = np.mean([low <= truth <= high for low, high in spans])
    print(f"covered: {share:.1%}")
    return share


def test_a_gain_is_positive_and_has_mcnemars_p():
    before, after = changed(12, 2, 26)
    (found,) = compare({"accuracy": before}, {"accuracy": after})
    assert (found.name, found.pairs, found.verdict, found.remark) == ("accuracy", 40, "higher", "")
    assert (found.before, found.after, found.difference) == pytest.approx((0.7, 0.95, 0.25))
    assert found.p == found.p_holm == pytest.approx(stats.binomtest(12, 14).pvalue)
    (turned,) = compare({"accuracy": after}, {"accuracy": before})
    assert turned.verdict == "lower"
    assert turned.interval == pytest.approx([-end for end in reversed(found.interval)])
    assert json.loads(json.dumps(asdict(found)))["pairs"] == 40


@pytest.mark.parametrize("value", [1, 0.5])
def test_equal_models_leave_room_for_a_difference_that_was_not_drawn(value):
    same = {"figure": by_question([value] * 20)}
    (found,) = compare(same, same)
    assert (found.difference, found.p, found.verdict) == (0, 1, paired.UNCLEAR)
    assert found.interval[1] == -found.interval[0] > 0.13


def test_holms_family_is_the_figures_that_have_pairs():
    sides = {"weak": changed(6, 0, 9), "none": changed(1, 1, 9), "apart": ({"a": 1}, {"b": 1})}
    weak, _, apart = compare(*({name: pair[n] for name, pair in sides.items()} for n in (0, 1)))
    assert (weak.p, weak.p_holm) == pytest.approx((1 / 32, 1 / 16))
    assert weak.verdict == paired.UNCLEAR_AMONG_MANY
    assert (apart.difference, apart.p_holm, apart.verdict) == (None, None, paired.NO_PAIRS)


def test_questions_of_one_side_are_counted_and_left_out():
    shared, new = compare(
        {"shared": {"a": 1, "b": 0, "c": 1}}, {"shared": {"b": 1, "d": 0}, "new": {"a": 1}}
    )
    assert (shared.pairs, shared.only_before, shared.only_after) == (1, 2, 1)
    assert (shared.before, shared.after) == (0, 1)
    assert "2 before, 1 after" in shared.remark
    assert (new.pairs, new.only_after) == (0, 1)


def test_groups_count_the_same_whatever_their_size():
    before, after = changed(10, 0, 90)
    groups = {question: "small" if n < 10 else "large" for n, question in enumerate(before)}
    (found,) = compare({"accuracy": before}, {"accuracy": after}, groups)
    assert (found.before, found.after, found.difference) == (0.5, 1, 0.5)
    assert 0.1 < found.interval[0] < 0.5 < found.interval[1]


@pytest.mark.parametrize("value", [2, -0.1, float("nan")])
def test_a_value_out_of_bounds_is_refused(value):
    with pytest.raises(ValueError, match="from 0 to 1"):
        compare({"figure": {"a": 1}}, {"figure": {"a": value}})


@pytest.mark.parametrize("values", [st.sampled_from([0, 1]), st.floats(0, 1)], ids=["0/1", "any"])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(data=st.data(), group_count=st.integers(1, 3), shift=st.integers(0, 12))
def test_the_interval_holds_the_difference_and_agrees_with_p(values, data, group_count, shift):
    pairs = data.draw(st.lists(st.tuples(values, values), min_size=1)) + [(0, 1)] * shift
    before, after = ({"figure": by_question(side)} for side in zip(*pairs, strict=True))
    groups = by_question(n % group_count for n in range(len(pairs)))
    (found,) = compare(before, after, groups)
    low, high = found.interval
    assert -1 <= low <= found.difference <= high <= 1
    assert (found.p < 0.05) == (low > 0 or high < 0)


@pytest.mark.parametrize(
    ("gain", "loss"), [(0.05, 0.05), (0.4, 0.4), (0.1, 0), (0.3, 0.1), (0.9, 0.02)]
)
@pytest.mark.parametrize("pairs", [8, 50])
def test_the_exact_interval_covers_the_truth(pairs, gain, loss):
    """Where gain and loss are equal, a miss is a false finding."""
    draws = np.random.default_rng(0).multinomial(pairs, [gain, loss, 1 - gain - loss], 400)
    interval = cache(lambda gained, lost: exact_mcnemar(gained, lost, pairs)[0])
    spans = [interval(gained, lost) for gained, lost, _ in draws]
    assert coverage(spans, gain - loss) >= 0.95


CHANGES = {
    "even": (0, lambda rng, n: rng.random(n) - rng.random(n)),
    "rare losses cancel small gains": (0, lambda rng, n: np.where(rng.random(n) < 0.1, -0.9, 0.1)),
    "fifths": (0.2, lambda rng, n: (rng.binomial(5, 0.6, n) - rng.binomial(5, 0.4, n)) / 5),
    "all or nothing": (0.2, lambda rng, n: rng.choice([1, 0, -1], n, p=[0.3, 0.6, 0.1])),
}


@pytest.mark.parametrize("kind", CHANGES)
@pytest.mark.parametrize("sizes", [[10], [60], [8, 60]], ids=str)
def test_the_padded_interval_covers_the_truth(kind, sizes):
    (truth, draw), rng = CHANGES[kind], np.random.default_rng(0)
    spans = [padded_t([draw(rng, size) for size in sizes])[0] for _ in range(300)]
    # 0.92 is 0.95 less 2.4 standard errors of this simulation.
    assert coverage(spans, truth) >= 0.92


def test_equal_models_are_seldom_told_apart_by_any_of_six_figures():
    rng, trials = np.random.default_rng(0), 200

    def model():
        draws = (rng.binomial(steps, 0.6, 60) / steps for steps in (1, 1, 2, 3, 5, 100))
        return {str(n): by_question(values) for n, values in enumerate(draws)}

    families = [compare(model(), model()) for _ in range(trials)]
    alone = np.mean([[one.p < 0.05 for one in family] for family in families])
    together = np.mean([any(one.p_holm < 0.05 for one in family) for family in families])
    print(f"p below 0.05: {alone:.1%}. Comparisons with any verdict: {together:.1%}.")
    assert 0 < alone <= 0.06 and together <= 0.08
