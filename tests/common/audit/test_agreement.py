from statistics import fmean

import numpy as np
import pytest

from common.audit.agreement import agree, agreement_table

CELLS = ("sound", "sound"), ("sound", "unsound"), ("unsound", "sound"), ("unsound", "unsound")


def of_counts(*counts):
    pairs = [cell for cell, count in zip(CELLS, counts, strict=True) for _ in range(count)]
    return agree(*({str(n): pair[side] for n, pair in enumerate(pairs)} for side in (0, 1)))


def test_kappa_is_that_of_a_table_worked_by_hand():
    # They agree on 0.7, and chance gives 0.5 * 0.6 + 0.5 * 0.4 = 0.5.
    found = of_counts(20, 5, 10, 15)
    assert (found.responses, found.agreement, found.kappa, found.remark) == (50, 0.7, 0.4, None)
    assert found.counts == {
        "sound": {"sound": 20, "unsound": 5},
        "unsound": {"sound": 10, "unsound": 15},
    }
    # About as wide as the normal formula's, whose standard error is 0.127 here.
    low, high = found.kappa_interval
    assert low < 0.4 < high and high - low == pytest.approx(2 * 1.96 * 0.127, rel=0.05)
    table = dict(agreement_table(found))
    assert (table["Unsound in the marks alone"], table["Sound in the marks alone"]) == ("10", "5")


def test_only_responses_that_both_marked_count():
    first = {"a": "sound", "b": "unsound", "c": "sound"}
    found = agree(first, {"d": "unsound", "b": "sound", "a": "unsound"})
    assert (found.responses, found.agreement, found.kappa) == (2, 0, -1)


@pytest.mark.parametrize(
    ("counts", "agreement", "reason"),
    [
        ((0, 0, 0, 0), None, "no response has a mark from both"),
        ((9, 0, 0, 0), 1, "every response sound"),
        ((0, 0, 0, 1), 1, "every response unsound"),
    ],
)
def test_an_undefined_kappa_is_none_with_the_reason(counts, agreement, reason):
    found = of_counts(*counts)
    assert (found.agreement, found.kappa, found.kappa_interval) == (agreement, None, None)
    assert reason in found.remark and dict(agreement_table(found))["Cohen's kappa"] == "-"


def test_a_marker_with_one_mark_is_pointed_out():
    found = of_counts(7, 3, 0, 0)
    assert found.kappa == 0 and "always gave the same mark" in found.remark


def test_perfect_agreement_on_few_responses_is_not_certain():
    (few, top), (many, _) = (of_counts(n, 0, 0, n).kappa_interval for n in (5, 100))
    assert few < 0.7 < 0.95 < many < top == 1


@pytest.mark.parametrize(("count", "unsound", "kappa"), [(20, 0.3, 0.8), (100, 0.1, 0.4)])
def test_the_interval_covers_the_true_kappa(count, unsound, kappa):
    apart = unsound * (1 - unsound) * (1 - kappa)
    shares = 1 - unsound - apart, apart, apart, unsound - apart
    tables = np.random.default_rng(0).multinomial(count, shares, 120)
    spans = filter(None, (of_counts(*table).kappa_interval for table in tables))
    assert fmean(low <= kappa <= high for low, high in spans) > 0.88
