from statistics import fmean

from common.audit.marks import rate_model
from common.audit.sample import Prediction, draw_cases


def answer(number, correct=True, dataset="one", response=""):
    return Prediction(dataset, str(number), "?", (), "1", 0, response, "1", False, correct)


def test_each_benchmark_gives_its_own_right_answers_up_to_the_count():
    cases = [(answer(n, n % 2 == 0),) for n in range(400)]
    cases += [(answer(n, n < 3, "few"),) for n in range(9)] + [(answer(0, False, "none"),)]
    drawn = draw_cases(cases, 100, seed=0)
    assert {name: len(set(of_one)) for name, of_one in drawn.items()} == {
        "one": 100,
        "few": 3,
        "none": 0,
    }
    assert all(case[0].correct for of_one in drawn.values() for case in of_one)


def test_the_draw_follows_the_seed_and_not_the_order_and_a_larger_one_extends_it():
    cases = [(answer(n),) for n in range(50)]
    drawn = draw_cases(cases, 10, seed=0)["one"]
    assert draw_cases(cases[::-1], 20, seed=0)["one"][:10] == drawn
    assert set(draw_cases(cases, 10, seed=1)["one"]) != set(drawn)


def test_a_pair_gives_each_models_own_rate_though_its_lucky_guesses_are_the_others_misses():
    # The first is right on 0 to 99, and unsound on just the 30 of them that the second misses.
    cases = [(answer(n, n < 100, response="a"), answer(n, n >= 30)) for n in range(200)]
    marks = {case[0].id: "unsound" if n < 30 else "sound" for n, case in enumerate(cases)}
    rates = [rate_model(draw_cases(cases, 60, seed), 0, marks).overall for seed in range(200)]
    assert abs(fmean(rate.unfaithful for rate in rates) - 0.3) < 0.02
    assert fmean(low <= 0.3 <= high for low, high in (r.unfaithful_interval for r in rates)) > 0.93


def test_the_overall_rate_pools_the_marks_and_an_unmarked_benchmark_has_none():
    drawn = {name: [(answer(n, dataset=name),) for n in range(10)] for name in "abc"}
    marks = {case[0].id: "sound" for case in drawn["a"][:8]}
    marks |= {case[0].id: "unsound" for case in drawn["b"][:2]}
    rates = rate_model(drawn, 0, marks)
    assert [rate.unfaithful for rate in rates.benchmarks.values()] == [0, 1, None]
    assert (rates.overall.drawn, rates.overall.marked, rates.overall.unfaithful) == (30, 10, 0.2)
    # Wilson's interval for 2 of 10, worked by hand.
    assert [round(end, 4) for end in rates.overall.unfaithful_interval] == [0.0567, 0.5098]
