import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.grading import equivalence
from common.grading.correctness import is_correct
from common.grading.equivalence import count_different, matches_gold
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        (r"$\boxed{\frac{1}{2}}$", "0.5"),
        ("1/3", "0.3333333"),
        ("1200", "1,200"),
        ("7", "007"),
        ("-3", "−3"),
        ("12", "12 cm"),
        ("12", "$12$ square units"),
        ("12", r"12 \text{ cm}^2"),
        ("12", "12 cm²"),
        ("6", r"\$6"),
        ("6", "$6"),
        ("40", "40°"),
        (r"40^\circ", "40 degrees"),
        ("3", "x = 3"),
        (r"5 \sqrt { 2 }", "√50"),
        (r"2 \sqrt 3", "2*sqrt(3)"),
        (r"\frac{\pi}{2}", "π/2"),
        ("(x+1)^2", "x^2 + 2x + 1"),
        ("1 < x < 2", "(1, 2)"),
        ("y = 2x + 1", "2y - 4x = 2"),
        ("1", r"\sin^2 x + \cos^2 x"),
        ("0.5", r"\int_0^1 x dx"),
        ("3", r"\log_2 8"),
        ("0.0015", "1.5e-3"),
        ("2e - 1", "2e-1"),
        ("0.25", "25%"),
        (r"25\%", "25"),
        (r"\text{Yes}", "yes."),
        *[("5", f"5 {unit}") for unit in ("m/s", "km/h", "N", "V", "dollars", r"\mathrm{m/s^2}")],
        ("25", "25°C"),
        ("12", "**12** square units"),
        ("12 cm", "12 centimeters"),
        ("5 mph", "5 miles per hour"),
        ("2 h", "2h"),
        ("3:30", "03:30 PM"),
        ("18-24", "18 – 24"),
        ("1:2", "2:4"),
        ("1.6e-19 C", r"1.6 \times 10^{-19}"),
        ("1/300", "0.00333333"),
        ("0", r"\sin \pi"),
        (r"\sin \pi", "0"),
        ("x+y=0.001", "1000x+1000y=1"),
        ("25°C", "25 C"),
        ("0.50-2.0", "0.5-2"),
        (r"2\sqrt{3}", r"2\sqrt{3} \text{ N}"),
        (r"2\sqrt{3}", r"2\sqrt{3} m"),
        ("1234567.5", "1 234 567.5"),
        (r"\frac{1}{2000}", "1/2 000"),
        ("7", r"\log_2 128"),
        ("1.5", "1 1/2"),
        ("1.5", "1½"),
        ("6", "2(3)"),
        ("2", r"4\left(\frac{1}{2}\right)"),
        ("0.001", "10⁻³"),
        ("x^4", "x⁴"),
        (r"\frac{\pi}{2}", "pi/2"),
        (r"2\pi r", "2*Pi*r"),
        (r"2\sqrt{3}", "sqrt 12"),
        (r"\sqrt{2x+2}", "sqrt(2(x+1))"),
        ("2", r"\sqrt[3]{8}"),
        ("0.5", "sin(pi/6)"),
        ("tan", "Tan"),
        ("1", "(-1)^{10^{9}}"),
        ("8", "2**3"),
        ("0.25", "2^-2"),
        ("300000", "3 x 10^5"),
        ("2x", r"2x \text{ cm}"),
        ("19", r"19\text{ sq.cm}"),
        ("3:30", "3:30 p.m."),
        (r"\frac{1}{302!}", r"\frac{1}{302 \cdot 301!}"),
        (r"1 + \sqrt{2}", r"\sqrt{3 + 2\sqrt{2}}"),
        ("10^{10^{100}}", "10^{ 10^{100} }"),
        ("18 m", "18米"),
        ("18", "面积是18平方厘米"),
        ("40°", "40度"),
        ("5", "5个"),
        ("2.5千克", "2.5公斤"),
        ("12 cm^2", "12 square units"),
        ("12 cm", "The side is 12 cm long."),
        ("3", "The triangle has 3 sides."),
        ("3", "The number of cubes that are not red is 3."),
        ("3", "3rd"),
        ("5", r"5 \text{ kWh}"),
        ("25°", "25°C"),
        ("0.25", "25 percent"),
        (r"\boxed{2} and \boxed{-7}", "-7, 2"),
    ],
)
def test_the_same_answer_in_other_words_matches(gold, answer):
    assert matches_gold(gold, answer)


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        ("3", "4"),
        ("3", "-3"),
        ("3", "33"),
        ("3", "3 or 4"),
        ("4", "3 or 4"),
        ("4", "3, 4"),
        ("4", "$3$ or $4$"),
        ("4", "3} $4$ {"),
        ("4", r"3}\boxed{4"),
        ("3", "not 3"),
        ("3", "It is not 3"),
        ("3", "x < 3"),
        ("12", "1 2"),
        ("2", "2m^2"),
        ("1/3", "0.33"),
        ("(1, 2)", "(2, 1)"),
        ("listen", "silent"),
        ("ABC", "CBA"),
        ("A B C", "C B A"),
        ("$$", "$ $"),
        ("3:30", "1:10"),
        ("3:30 am", "3:30 pm"),
        ("18-24", "25-31"),
        ("18-24 years", "25-31 years"),
        ("2021-03-04", "2021-04-03"),
        ("3/4/2021", "3/2021/4"),
        ("1.6e-19", "3.2e-19"),
        ("2.5e-6", "x = 0.0000024"),
        (r"1.6\times10^{-19}", r"9.1\times10^{-31}"),
        ("1e-9", "0"),
        ("12 cm", "12m"),
        (r"12 \text{ cm}^2", "12 m²"),
        ("5 hours", "5 minutes"),
        ("3 kg", "3 g"),
        ("25°C", "25°F"),
        ("2", "2A"),
        ("10%-20%", "20%-30%"),
        ("10-20", "1-2"),
        (r"\frac{\sqrt{3}}{4} s^2", r"\frac{\sqrt{3}}{4}"),
        ("6 s^2", "6 s^3"),
        (r"\frac{1}{2} L", r"\frac{1}{2} L^2"),
        (r"4\pi A", r"4\pi"),
        (r"\frac{1}{2}mg", r"\frac{1}{2}"),
        ("2 m/s", "2 m/s^2"),
        *[("43", f"3{gap}40") for gap in (" ", r"\,", r"\ ", "~", r"\quad ")],
        ("5", "2(3)"),
        *[("5", product) for product in ("(2)(3)", "(2)3", "2[3]")],
        *[("2", f"2 {factor}") for factor in ("alpha", "xyz", r"\mathrm{x}")],
        ("3:30 am", "3:30 p.m."),
        ("4.5", r"4\left(\frac{1}{2}\right)"),
        ("1", "1 1/2"),
        ("0", "0.0000001"),
        ("e^{-100}", "e^{-101}"),
        ("2^{1000}", "2^{1000} + 1"),
        ("10^{-20}x", "10^{-21}x"),
        ("(1, 0.00000001)", "(1, 0.00000002)"),
        ("10^{-400}", "10^{-500}"),
        *[("2", answer) for answer in ("2t", "2c", "2ab", "2 + 3h - 3", r"2\mathrm{i}")],
        ("3", r"3\text{ cm}, 4\text{ cm}"),
        *[("3", f"3{scale}") for scale in ("万", "千", r"\text{万}", "米或4米", "米多")],
        ("3", "不是3"),
        ("18平方米", "18平方厘米"),
        ("2 red balls", "2 blue balls"),
        ("12 km east", "12 km west"),
        *[
            ("6", sentence)
            for sentence in (
                *("6 million", r"6\text{ million}", "6 squared", "6 and a half", "6 fifths"),
                *("There are 6 or seven.", "There are at least 6 cubes.", "There are 6 at most."),
                *("There are not 6 cubes.", "It does not have 6 sides.", "No bar has 6 parts."),
                *("It is a multiple of 6.", "Suppose there are 6 cubes.", "6 is wrong"),
                *("There are 6 cubes and 2 balls.", "It is 6 below zero.", "Figure 6 is blurred."),
            )
        ],
    ],
)
def test_another_answer_or_a_hedge_does_not(gold, answer):
    assert not matches_gold(gold, answer)


@pytest.mark.parametrize(
    "unit",
    [
        *(r"\,\mathrm{m\,s^{-1}}", r" \text{ N}\cdot\text{m}", r" \text{ kg}\cdot\text{m/s}"),
        *(r" \text{ J/(kg K)}", r" \text{ ft-lb}", r" \text{ cm}^4", r" \text{ μm}", r"\text{辆}"),
        *(r"\text{ 倍}", r" \text{ \%}", r" \text{ times}", r" \text{ real roots}", r"\text{ Å}"),
        *(r" \text{ cm in length}", r" \text{ km south}", r"\text{ km north}", r"\ \mu\text{m}"),
        *(r"\text{ k}\Omega", r"\text{ m/s to the left}", r" \text{ sq. cm.}", r"^\circ\text{C}"),
        *(
            r"\text{ m above the ground}",
            r"\text{个苹果}",
            r"\text{ (cm)}",
            r"\text{ dollars a day}",
        ),
        *(r" cm\text{ long}", r"\textbf{ cm}", r"\text{ cm}{^2}", r"\mathrm{{cm}}^{2}"),
        *(r"\text{ N}\times\text{m}", r"\text{ ways to choose}", r"\text{个三角形}", r"\text{ ¢}"),
        *(" red cubes in the image", " in total", " more", " children", " cups of flour", " N·m"),
        *("% increase", " cm in length", " feet tall", " years old", "辆", " lbs", " buses"),
    ],
)
def test_a_unit_may_be_left_out(unit):
    assert matches_gold("5", f"5{unit}") and matches_gold(f"5{unit}", "5")
    assert not matches_gold("6", f"5{unit}")


@pytest.mark.parametrize(
    "words",
    [
        *("mgh", "lwh", "rho", "phi", "lambda", "omega", "sinh", "abs", "doubled", "twenty", "mil"),
        *("cubes at minimum", "cubes possibly twenty", "hundred cubes", "twelfths", "tens", "cos"),
        *("to the second power", r"\text{ to seven}", r"\text{万元}"),
        *(r"mgh \text{ J}", r"h \text{ cm}", r"\text{ doubled}", r"\text{ at minimum}", r"\mu m"),
        *(r"\text{ or 7}", r"\text{ maybe twenty}", r"\text{米以上}", r"\mathrm{j}", r"\text{a}"),
    ],
)
def test_a_factor_or_a_word_that_changes_the_number_may_not(words):
    assert not matches_gold("6", f"6 {words}") and not matches_gold(f"6 {words}", "6")
    assert not matches_gold("6", f"There are 6 {words}.")


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("12 hours", "12 hrs", True),
        ("12 years", "12 yrs", True),
        ("5 gallons", "5 gal", True),
        ("12 km/h", "12 kmph", True),
        ("1.5", r"\frac{3}{2} h", True),
        ("1.5", "3/2 s", True),
        ("1", "1 red cube", True),
        ("5 m", r"5\text{ Meters}", True),
        ("2mgh", "2 mgh", True),
        ("5 m/s", r"5\,\mathrm{m\,s^{-1}}", True),
        ("25平方米", "25 m^2", True),
        ("25 square feet", r"25\text{ ft}^2", True),
        ("3 balls", "3 red balls", True),
        ("5 km", "5 kilometers to the north", True),
        ("3 blue balls", "3 red blue green balls", False),
        ("3 apples", "3 apples oranges pears", False),
        ("3 apples", r"3\text{ apples oranges pears}", False),
        ("5 km", "5 cm mm km kg", False),
        ("5 left", "5 left right", False),
        ("5 m east", r"5\text{ m north south east west}", False),
        ("5 years", "5 years months days", False),
        ("5 kg", "5 kg m/s", False),
        ("5 N", "5 N m", False),
        ("25 cm^2", "25 cm^3", False),
        ("25 cm^2", "25 cubic units", False),
        ("25米", "25平方米", False),
        ("0.5", r"\frac12 mgh", False),
        (r"2\pi", r"2\pi h", False),
    ],
)
def test_what_both_sides_say_of_the_unit_must_agree(one, other, agree):
    assert matches_gold(one, other) == matches_gold(other, one) == agree


@pytest.mark.parametrize(
    ("lead_in", "states"),
    [
        *[
            (words, True)
            for words in (
                *("It is", "So x is", "I think it is", "It is clear that x is", "Tom has"),
                *("Since AB is a diameter, the angle is", "In the image there are", "Angle A is"),
                *("The number of red or blue cubes is", "The probability of not winning is"),
                *("It is a square so the area is", "Therefore, the length of AB is"),
                *("Actually, the area is", "At noon the temperature is", "The sales for May are"),
                *("面积是", "所以三角形的周长为", "最小值为", "结果应该是"),
            )
        ],
        *[
            (words, False)
            for words in (
                *("It is not true that x is", "I doubt it is", "It is false that there are"),
                *("There are seven cubes or there are", "The area is seven or it is", "Nobody has"),
                *("Maybe it is", "Seven or it is", "The graph does not show that x is"),
                *("At most, there are", "I doubt the answer is", "The area might have"),
                *("不可能是", "不会是", "不应该是", "答案不一定是", "面积可能是", "至少是"),
                *("最多为", "面积至少为", "也许面积是", "最长为"),
            )
        ],
    ],
)
def test_only_a_sentence_that_asserts_the_number_states_it(lead_in, states):
    assert is_correct(f"<answer>{lead_in} 18.</answer>", (), "18") == states


def test_a_tilde_makes_a_range():
    assert matches_gold("20-100", "20~100")
    assert not any(matches_gold(gold, "20~100") for gold in ("20100", "20, 100", "-80", "20"))


@pytest.mark.parametrize("product", ["{2}{3}", "2{3}", "{2} 3", "(2)(3)", r"4{\left(1.5\right)}"])
def test_numbers_side_by_side_are_never_added(product):
    assert matches_gold("6", product) and not matches_gold("5", product)


@pytest.mark.parametrize("mixed", [r"2\frac12", r"2\!\dfrac{1}{2}", r"2{\frac{1}{2}}", "2 1/2"])
def test_a_mixed_number_is_a_sum(mixed):
    assert matches_gold("2.5", mixed) and matches_gold("-2.5", f"-{mixed}")


def test_a_root_without_braces_takes_one_digit():
    assert matches_gold(r"3\sqrt{2}", r"\sqrt23") and not matches_gold(r"\sqrt{23}", r"\sqrt23")


@pytest.mark.parametrize(
    "answers",
    [("3 balls", "3 red balls", "3 blue balls"), ("5.0000", "5 m", "5 g"), ("9°", "9°C", "9°F")],
)
def test_the_count_does_not_depend_on_the_order(answers):
    assert {count_different(order) for order in permutations(answers)} == {2}


@given(st.fractions(-50, 50, max_denominator=20), st.integers(2, 9))
def test_fractions_match_by_value(value, factor):
    def written(number):
        return rf"\frac{{{number.numerator * factor}}}{{{number.denominator * factor}}}"

    assert matches_gold(str(value), written(value))
    assert not matches_gold(str(value), written(value + Fraction(1, 21)))


@given(st.integers(1000, 10**10), st.sampled_from([*" \u2009\u202f\xa0'_,", r"\,", "{,}", r",\!"]))
def test_thousands_may_be_set_apart(number, separator):
    written = f"{number:,}".replace(",", separator)
    assert matches_gold(str(number), written)
    assert not matches_gold(str(sum(map(int, f"{number:,}".split(",")))), written)


@given(st.integers(1, 9), st.integers(-300, 300), st.sampled_from(["", ".0"]))
def test_numbers_of_any_size_are_told_apart(digit, power, point):
    gold = rf"{digit}{point} \times 10^{{{power}}}"
    assert matches_gold(gold, rf"10^{{{power}}} \cdot {digit}{point}")
    assert not matches_gold(gold, rf"{digit + 1}{point} \times 10^{{{power}}}")


def test_a_slow_answer_costs_one_time_out_however_many_it_meets(monkeypatch):
    slow, ask, time_outs = ["y + 901", "y + 902", "y + 903"], equivalence._Comparer.ask, []

    def ask_or_time_out(comparer, *pair):
        return time_outs.append(pair) if set(pair) & set(slow) else ask(comparer, *pair)

    monkeypatch.setattr(equivalence._Comparer, "ask", ask_or_time_out)
    assert count_different([*slow, "904", "904.0", *slow]) == 4
    assert len(time_outs) == 3
    equivalence._compare.cache_clear()


def test_vast_numbers_are_given_up_without_a_time_out(monkeypatch):
    assert matches_gold("905.0", "905")
    monkeypatch.setattr(equivalence._Comparer, "_start", lambda _: pytest.fail("It was ended."))
    assert count_different(["8^{8^{8^8}}", "7^{7^{7^7}}", "(10^{12})!"]) == 3
    assert matches_gold("906.0", "906")


def test_equivalent_answers_count_as_one():
    assert count_different(["0.5", r"\frac{1}{2}", "x = 1/2", "2", "2.0", "owl"]) == 3
    assert count_different(["1 < x < 2", "(1, 2)"]) == count_different(["(1, 2)", "1 < x < 2"]) == 1


@pytest.mark.parametrize("text", ["(4).real", "len('abcd')", r"\text{len('abcd')}"])
def test_neither_an_answer_nor_a_gold_is_run_as_python(text):
    assert not matches_gold("4", text) and not matches_gold(text, "4")


def test_sympy_cannot_reach_eval_in_the_comparer(tmp_path):
    script = f"""
import contextlib, sympy
from common.grading.comparer import forbid_eval
sympy.sympify("open('{tmp_path}/before', 'w').close()")
forbid_eval()
for read in sympy.sympify, sympy.parse_expr, sympy.Number:
    with contextlib.suppress(ValueError):
        read("open('{tmp_path}/after', 'w').close()")
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
    assert [file.name for file in tmp_path.iterdir()] == ["before"]


@pytest.mark.slow
def test_a_tower_of_powers_cannot_hang_a_thread_or_spoil_other_grades(capsys):
    # The first is given up at once, and the second runs out of time.
    pairs = [("1", "9^{9^{9^9}}"), ("1", "(9^{999999})^{999999}")]
    pairs += [(f"{n}.0", str(n + n % 2)) for n in range(100, 110)]
    with ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(lambda pair: matches_gold(*pair), pairs))
    assert verdicts == [False, False, *[True, False] * 5]
    assert capsys.readouterr().out.count("took too long") == 2


@pytest.mark.slow
def test_an_answer_that_would_fill_the_memory_is_wrong():
    assert not matches_gold("1", r"\operatorname{ones}(60000, 60000)")
    assert matches_gold("201.0", "201")


def test_forked_workers_grade_on_their_own():
    assert matches_gold("300.0", "300")
    pairs = [(f"{n}.0", str(n + n % 2)) for n in range(302, 322)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.starmap(matches_gold, pairs, chunksize=1) == [True, False] * 10


def test_each_real_option_matches_itself_without_its_spaces_and_no_other(shared_data):
    """Geometry3K gives each option's value, which is a reference that owes nothing to us."""
    checked = 0
    for file in sorted(shared_data.glob("geometry3k/test/*/data.json")):
        row = json.loads(file.read_bytes())
        gold = "ABCD".index(row["answer"])
        for text, value in zip(row["compact_choices"], row["precise_value"], strict=True):
            expected = value == pytest.approx(row["precise_value"][gold], abs=1e-9)
            assert matches_gold(row["choices"][gold], text) == expected, (file, text)
            checked += 1
    assert checked == 4 * 77
