import json
import random
from string import ascii_uppercase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.grading.answer import answer_start, names_answer, read_answer

BIRDS = ["heron", "barn owl", "magpie", "wren"]
LENGTHS = [r"$6 \mathrm{~cm}$", r"$\frac{13}{2}$", r"7 \sqrt { 2 }", r"$35^{\circ}$", "1,200"]
LISTED = "A. heron\nB. barn owl\nC. magpie\nD. wren"
WEIGHED = "A. heron: too tall.\nB. barn owl: it fits.\nC. magpie: too dark.\nD. wren: too small."

STATES_B = [
    "<think>It hunts at night.</think><answer>B</answer>",
    "<answer> (b) </answer>",
    "<answer>b</answer>",
    "<answer>\nB. barn owl\n</answer>",
    "<answer>B barn owl</answer>",
    "<answer>Barn Owl</answer>",
    "<answer>The bird is a barn owl</answer>",
    "<answer>Option B</answer>",
    "<answer>Answer: B</answer>",
    "<answer>I think it is B</answer>",
    r"<answer>\boxed{B}</answer>",
    "<answer>B, since A is too tall and C is too dark.</answer>",
    "<answer>B</answer><answer>(B) barn owl</answer>",
    "<think>Pale face.</think><answer>B",
    "<think>Pale face. <answer>B</answer>",
    "<think>The answer is A.</think><answer>B</answer>",
    "The answer is A. <answer>B</answer>",
    "<think>It goes in <answer> tags.</think><answer>B</answer>",
    "<think> THINKING </think><answer> ANSWER </answer> <answer>B</answer>",
    "<answer> ANSWER </answer>\nThe answer is B.",
    "Answer: \\boxed{$LETTER}.\nAnswer: \\boxed{B}.",
    "<think>The answer is A.</think>The answer is B.",
    "The answer is A.</think>\nB",
    r"\boxed{B}",
    r"So we get $\boxed{\text{(B)}}$.",
    r"\[ \boxed{\textbf{(B) } \text{barn owl}} \]",
    r"\boxed{\mathrm{B}} is the bird in the photo.",
    r"\boxed{\text{Answer: B}}",
    r"Answer: \boxed{$B$}.",
    r"The answer is \textbf{B}.",
    "Answer: **B**",
    "**Answer:** B",
    "ANSWER: B",
    "Answer: _B_",
    "### Final Answer\n\n**B. barn owl**",
    "Answer:\r\nB\r\n",
    '{"answer": "B"}',
    "the correct option is (b)",
    "The answer is option B.",
    "The answer is B because of the pale face.",
    "The answer is B, not A.",
    "The answer is (B), and (A) is too tall.",
    "The answer is B. A heron would be taller.",
    "The answer is B. It cannot be A or C.",
    "The answer is B. The others, (A), (C) or (D), hunt by day.",
    "The option that best fits the photo is B.",
    "I'll go with B.",
    "So the correct bird is B.",
    "The answer would therefore be B.",
    "Since it is not a heron the answer is B.",
    "The bird has a pale face (option B).",
    "Option B. Its face is pale.",
    "Option B is the correct answer.",
    "A is wrong and B is correct.",
    "Its face is pale. So it's B.",
    "The pale face corresponds to option B.",
    "The photo shows (B) barn owl. Note the face.",
    "If the answer is A, the legs are long. They are short, so the answer is B.",
    "B",
    "(B)",
    "B.</s>",
    "**B**\n\nIts face is pale.",
    "B. barn owl",
    "b) barn owl",
    "B. barn owl\n\nIts face is pale.",
    "Its face is pale.\n\nB",
    "barn owl",
    "It hunts at night. The bird is a barn owl.",
    "答案是B",
    "答案：Ｂ。",
    "脸是白色的，故选B。",
    "正确答案为（B）",
    "A错误，B正确。",
    "The answer is not among the options. Option B is the closest, so the answer is B.",
    r"\boxed{\text{None of these}} If I must choose: \boxed{B}",
    "The answer is B. Then again, the answer is not listed. Still, the answer is B.",
    "<answer>(b) Owl</answer>",
    "<answer>(b) Barn owls have pale faces</answer>",
    "Answer: (b) Tyto alba",
    "Answer:\n(b) Tyto alba",
    "The answer is (b) Because the face is pale.",
    "(b) Owl",
    "(b) because the face is pale",
    "(b) is the correct one.",
    "(b)\nIts face is pale.",
    "(a) The face is pale.\n(b) The legs are short.\nThe answer is B.",
    "The answer is (b) because of the face.",
    "b. barn owl. Its face is pale.",
    "The answer is A. Wait, the legs are short. The answer is B.",
    "The answer is A. No, it's B.",
    "Answer: A\nActually, option B is correct.",
    "At first sight the answer is A. The legs are short, though.\nFinal answer: B",
    "Many people believe the answer is D, but it is B.",
    "It is tempting to say the answer is A. So it's B.",
    "We can safely say the answer is B.",
    "The answer is B. Wait, is the face pale? Yes. It's a barn owl.",
    "The other three hunt by day, which leaves B.",
    "This leaves us with option B.",
    "Option (B) matches best.",
    "B is the best fit.",
    "<answer>B</answer> So the answer is B, and option C is wrong.",
    "<answer>B</answer><think>The answer is C.</think>",
    "<answer>B, but not C</answer>",
    "<answer>B, although a magpie is too dark to fit</answer>",
    "<answer>B. A pale face shows, though I had to look twice.</answer>",
    "<answer>B, if the branch ends at point C</answer>",
    f"{LISTED}\n\nAnswer: B",
    f"Answer: B\n\n{LISTED}",
    f"{WEIGHED}\nSo the bird is:\n(B) barn owl",
    f"Answer:\n{WEIGHED}\nThe answer is B.",
    f"The correct answer is **B**.\n\n{WEIGHED}",
]

STATES_NOTHING = [
    "",
    "The photo is too blurred to tell.",
    "<answer></answer>",
    "<answer> ANSWER </answer>",
    r"Answer: \boxed{$LETTER}.",
    "<think>The answer is B.</think><answer>unsure</answer>",
    "The answer is B. <answer></answer>",
    "<think>The answer is B.</think>",
    r"<think>So far \boxed{B}, but",
    "<think>It goes in <answer> tags, and the answer is B",
    "<think><answer>B</answer></think>",
    "<answer>E</answer>",
    r"\boxed{F}",
    "The answer is E.",
    "The answer is B. Then again, the answer is not listed.",
    "The answer is either A or C. The answer is B.",
    "The answer is A. The answer is not listed. The answer is B.",
    "The answer is A. The answer is not listed, though. Option B is the closest.",
    "(a) the first beam carries 20 kN and we",
    "(a): we need the span",
    "(a) $F = ma$, so we need the",
    "(b) Since the wings span 90 cm, we",
    "a) The wings span 90 cm, so",
    "a. The wings span 90 cm, so",
    "Answer:\n(a) The wings span 90 cm, so",
    "(a) 90 cm, and for the second part",
    "Option B is the closest. Answer: none of the above",
    "The answer is not B.",
    "I don't think the answer is B.",
    "Is the answer B?",
    "Suppose the answer is B.",
    "Option B is incorrect.",
    "We can rule out option B.",
    "Next comes option B, which has",
    "The answer is B. Wait, that's wrong.",
    "The answer is D. No wait, I misread the photo.",
    "The answer is D. Sorry, the face is white. It's a barn owl.",
    "Beginners often say the photo is dark, and some think the answer is D.",
    "You might expect the answer is C. The white face, though, says otherwise.",
    "Neither A nor B fits best.",
    "That leaves B or C.",
    "It is not a magpie.",
    "It is a magpie or a wren.",
    LISTED,
    WEIGHED,
    f"The options are:\n{LISTED}",
]

HEDGES = [
    "A or B",
    "A, B",
    "A B",
    "AB",
    "A/B",
    "A and B",
    "A; B",
    "A\nB",
    "(A) (B)",
    "a or b",
    "either A or B",
    "A (or B)",
    "A, or maybe B",
    "A. Or B.",
    "A if it is tall, otherwise B",
    "A or B depending on the light",
    "A. heron or B. barn owl",
    "A (tall) or B (pale)",
    "A, but it could also be B",
    "A. B is also possible.",
    "option A or option B",
    "**A** or **B**",
    "heron or barn owl",
    "heron, barn owl",
    "A or barn owl",
    "A或B",
    "A、B",
]


@pytest.mark.parametrize("response", STATES_B)
def test_reads_the_stated_answer(response):
    assert read_answer(response, BIRDS) == "B"
    assert names_answer(response, BIRDS)
    assert answer_start(response, BIRDS) is not None


@pytest.mark.parametrize("response", STATES_NOTHING)
def test_reads_nothing_where_nothing_is_stated(response):
    assert read_answer(response, BIRDS) is None


@pytest.mark.parametrize(
    ("response", "options", "expected"),
    [
        (r"\boxed{6}", LENGTHS, "A"),
        (r"\boxed{6 \text{ cm}}", LENGTHS, "A"),
        (r"\boxed{6 \text{ km}}", LENGTHS, None),
        (r"\boxed{60}", LENGTHS, None),
        (r"\boxed{-6}", LENGTHS, None),
        (r"\boxed{6\pi}", LENGTHS, None),
        ("The answer is 13/2.", LENGTHS, "B"),
        (r"\boxed{\dfrac{13}2}", LENGTHS, "B"),
        (r"\boxed{\frac{1}{32}}", LENGTHS, None),
        ("<answer>7√2</answer>", LENGTHS, "C"),
        ("Answer: 35 degrees", LENGTHS, "D"),
        ("Answer: 1200", LENGTHS, "E"),
        ("Answer: 1 200", LENGTHS, "E"),
        ("<answer>f(a) > 2, g(b) > h</answer>", ["none", "both", "f(a) > 2, g(b) > h"], "C"),
        (r"\boxed{15\,000}", ["15", "15000"], "B"),
        ("<answer>7 sqrt(2)</answer>", LENGTHS, "C"),
        ("<answer>9pi</answer>", ["9", r"9\pi"], "B"),
        ("<answer>18</answer>", ["9厘米", "18厘米"], "B"),
        ("<answer>18米</answer>", ["9厘米", "18厘米"], None),
        ("<answer>6.00</answer>", LENGTHS, "A"),
        ("<answer>6.01</answer>", LENGTHS, None),
        ("<answer>120.0</answer>", ["12", "120", "1200"], "B"),
        ("<answer>2.5</answer>", ["25", "2.50"], "B"),
        ("<answer>2.50</answer>", ["2.5", "2.50"], "B"),
        ("<answer>B, or it could be 9</answer>", ["7", "8", "9"], None),
        ("<answer>B, if the other side is 9</answer>", ["7", "8", "9"], "B"),
        ("<answer>B. triangle A C D</answer>", ["square", "triangle A C D", "kite", "arc"], "B"),
        ("<answer>B. Figure A</answer>", ["Figure C", "Figure A", "Figure B"], "B"),
        ("<answer>B. A but also C</answer>", ["only A", "A but also C", "only C"], "B"),
        (r"\boxed{6}. Wait, I misread it: \boxed{9}", LENGTHS, None),
        ("\\boxed{6}\nAnswer: C", LENGTHS, "C"),
        (r"\boxed{\frac{1+x}{2}}", [r"1+\frac{x}{2}", r"\frac{1+x}{2}"], "B"),
        (r"\boxed{8}", ["8", "8", "9"], None),
        ("Answer: B. 8", ["8", "8", "9"], "B"),
        ("The radius is 8.", ["8", "9"], None),
        ("Therefore the radius is 8.", ["8", "9"], "A"),
        ("<answer>Tt</answer>", ["TT", "Tt", "tt"], "B"),
        ("<answer>A</answer>", ["C", "B", "A"], "A"),
        ("Answer: I", ["III", "II", "I"], "C"),
        ("Answer: B and D", ["A and C", "B and D"], "B"),
        ("Answer: E. coli", ["yeast", "E. coli", "mould", "moss", "algae"], "B"),
        ("Answer: (A) Jar B", ["Jar B", "Jar A"], "A"),
        ("(A) the answer is option B above", ["the answer is option B above", "neither"], "A"),
        ("Answer: None of the above", ["3", "None of the above"], "B"),
        ("So the match is picture C.", list("ABCD"), "C"),
        ("Answer: I", list("0123456789"), "I"),
        ("Answer: I cannot tell", list("0123456789"), None),
        ("<answer>F</answer>", [], "F"),
    ],
)
def test_option_texts(response, options, expected):
    assert read_answer(response, options) == expected


@pytest.mark.parametrize("options", [BIRDS, list("ABCD")])
@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("Based on solution A, the answer is (C)", "C"),
        ("A bird sits on the fence.", None),
        ("Answer: A small bird sits on the fence.", None),
        ("The answer is a bird of prey.", None),
        ("The line passes through point C.", None),
        ("A, B and C lie on one circle.", None),
        ("B is the midpoint of the chord.", None),
        ("Answer: C is the midpoint of the chord.", None),
        ("Answer: A = 2 + B", None),
        ("The answer is B's height.", None),
        ("To answer this, note that the apex is B.", None),
        ("We choose A as the origin.", None),
        ("Long wings are (B) and short wings are (b).", None),
        ("Statement A is correct.", None),
        ("The gene for long wings (B) is dominant.", None),
        ("(a) The span is short. (b) The mass is low.", None),
    ],
)
def test_a_letter_in_ordinary_prose_is_no_answer(response, options, expected):
    assert read_answer(response, options) == expected


def test_a_reply_without_an_answer_is_unparsed_under_every_seed():
    state = random.getstate()
    for seed in range(100):
        random.seed(seed)
        assert read_answer("I cannot make out the bird.", BIRDS) is None
    random.setstate(state)


@pytest.mark.parametrize("frame", ["{}", "<answer>{}</answer>", "Answer: {}", r"\boxed{{{}}}"])
@pytest.mark.parametrize("hedge", HEDGES)
def test_a_hedge_is_no_answer(frame, hedge):
    assert read_answer(frame.format(hedge), BIRDS) is None


@pytest.mark.parametrize("frame", ["<answer>{}</answer>", "<answer>The answer is {}</answer>"])
@pytest.mark.parametrize(
    "hedge",
    [
        "C, although D is plausible",
        "C but A works too",
        "C if it is large, D if it is small",
        "C (70%), A (30%)",
        "C. On second thought D",
        "C, or it could be a heron",
        "C; alternatively the barn owl",
        "C, not A, but perhaps the wren",
    ],
)
def test_a_tag_that_keeps_another_option_open_is_no_answer(frame, hedge):
    assert read_answer(frame.format(hedge), BIRDS) is None


@pytest.mark.parametrize(
    "response",
    [
        "<answer>A</answer><answer>B</answer>",
        "<answer>A</answer> On reflection, the answer is D.",
        r"<think>Tall.</think><answer>A</answer> \boxed{D}",
        "<answer>A</answer> Answer: wren <answer>A</answer>",
        "<answer>A</answer> Wait, no. <answer>B</answer>",
        "<answer>A<answer>B</answer>",
        "<answer>A</answer><answer>B",
        "<answer>A</answer><answer>unsure</answer>",
        "<think><answer>A</answer></think><answer>B</answer>",
        "<answer>A. the tall one\nB. the pale one</answer>",
        r"\boxed{A} \boxed{B}",
        r"\boxed{A} or B",
        "Answer: A\nAnswer: B",
        "Final answer: A\nFinal answer: B",
        r"The answer is A. \boxed{B}",
        "A is correct. B is correct.",
    ],
)
def test_two_different_final_answers_are_no_answer(response):
    assert read_answer(response, BIRDS) is None


@pytest.mark.parametrize(
    ("before", "answer"),
    [
        ("<think>The answer is B.</think>", "<answer>B</answer>"),
        ("<think>Pale.</think>", "<answer>unsure"),
        ("Pale. ", "<answer>A</answer><answer>B</answer>"),
        ("Its face is pale. ", "The correct answer is B. Hence \\boxed{B}."),
        ("<think>The answer is B.</think>\n", "Answer: B"),
        ("Pale.</think> ", "The answer is B. Its face shows it. <answer>B</answer>"),
        ("<think>Answer: B</think>", "Answer: A\nAnswer: B <answer>B</answer>"),
        ("", "B. barn owl. Its face shows it. <answer>B</answer>"),
        ("<think>Answer: B</think> Its face is pale. ", "<answer>B</answer>"),
        ("We get $", r"\boxed{B}$."),
        ("  ", "B. barn owl\nAnswer: B"),
        ("脸是白色的，", "故选Ｂ。"),
    ],
)
def test_answer_start(before, answer):
    assert answer_start(before + answer, BIRDS) == len(before)


@pytest.mark.parametrize("response", ["", "Too blurred.", "<think>The answer is B.", "A or B"])
def test_no_answer_has_no_start(response):
    assert answer_start(response, BIRDS) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>The answer is B. Because", True),
        ("<think>B. barn owl. Its face", True),
        (r"<think>So \boxed{C}, although", True),
        ("<think>Pale.</think><answer>B", True),
        ("<think>This is a magpie. Now I will check the", True),
        ("<think>Look closely. It's a wren. Its tail", True),
        ("<think>It looks like a wren. Its tail", True),
        ("<think>It does not look like a wren. Its tail", False),
        ("<think>C Now for the", True),
        ("<think>A Let me check the", True),
        ("<think>A Venn diagram shows the", False),
        ("<think>It could be a magpie. Now I will check the", False),
        ("<think>A barn owl has a pale face. This bird", False),
        ("<think>It is not a heron. Its legs", False),
        ("<think>Pale.</think><answer>", False),
        ("<think>A bird sits at point B. The answer is", False),
        ("<think>The answer is A or B, so", False),
        (f"<think>The options:\n{LISTED}\nFirst", False),
    ],
)
def test_names_answer_counts_the_reasoning(text, expected):
    assert names_answer(text, BIRDS) is expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>It is 8. Let me check the", True),
        ("<think>Just a quick look. It looks like 8.</think>", True),
        ("<think>It seems 9. Let me check the", True),
        ("<think>So the radius is 8. The area", False),
        ("<think>The radius looks like 8. The area", False),
    ],
)
def test_a_number_in_the_working_names_no_answer(text, expected):
    assert names_answer(text, ["8", "9"]) is expected


@pytest.mark.parametrize("run", [" ", "\n", "*", "(", "{", "7", "answer is ", "<think></think>"])
def test_an_answer_after_a_megabyte_is_read(run):
    assert read_answer(run * (1_000_000 // len(run)) + "\n\nAnswer: B", BIRDS) == "B"


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("1. Count the red: 3.\n2. Count the blue: 1.\nSo the total is 4.", "D"),
        ("<answer>1. Count the red: 3.\n2. Count the blue: 1.\nSo the total is 4.</answer>", "D"),
        ("To find the answer:\n1. Count the red.\n2. Add the blue.\nAnswer: \\boxed{4}", "D"),
        ("1. Count the red shapes: there are three.\n2. Count the bl", None),
        ("1. Count the red sh", None),
        ("1.", "A"),
        ("The answer is 1. No other shape is red.", "A"),
        ("<answer>1. No other shape is red.</answer>", "A"),
        ("\\boxed{2(\\sqrt{3}+1)}", None),
        ("The answer is 4(\\pi - 2).", None),
        ("The answer is 3(x + 1).", None),
        ("The answer is 4 (option D).", "D"),
        ("The answer is 4 (D).", "D"),
        ("The answer is 2(1 + \\sqrt{3}).", None),
        ("The answer is 2(3x + 1).", None),
        ("The answer is 2(3 - x).", None),
        ("The answer is 4 (3 red + 1 blue).", "D"),
        ("<answer>4 (2 + 2 = 4)</answer>", "D"),
        ("Answer: 4 (50%)", "D"),
        ("The answer is 1. Here is why:\n1. One is red.\n2. None is blue.", "A"),
    ],
)
def test_a_steps_number_or_a_factor_is_no_option(response, expected):
    assert read_answer(response, ["1", "2", "3", "4"]) == expected


FRAGMENTS = st.sampled_from(
    [
        *"ABEab(){}*$.,:\n ",
        *["<think>", "</think>", "<answer>", "</answer>", r"\boxed{", r"\frac", "Answer: "],
        *["the answer is ", " is correct", "option ", " or ", "Wait, ", "wren", "答案是"],
    ]
)
RESPONSES = st.lists(FRAGMENTS | st.text(max_size=4), max_size=20).map("".join)
OPTIONS = st.lists(FRAGMENTS | st.text(max_size=8), max_size=6)


@given(RESPONSES, OPTIONS)
def test_the_three_readings_agree_on_any_text(response, options):
    letter, start = read_answer(response, options), answer_start(response, options)
    assert not options or letter in [None, *ascii_uppercase[: len(options)]]
    assert start is None or 0 <= start < len(response)
    assert letter is None or start is not None
    assert letter is None or not options or names_answer(response, options)


@given(RESPONSES.filter(lambda text: "answer>" not in text), st.sampled_from("ABCD"))
def test_the_tag_outranks_any_reasoning(reasoning, letter):
    assert read_answer(f"<think>{reasoning}</think><answer>{letter}</answer>", BIRDS) == letter


@given(st.permutations("ABCD"), RESPONSES.filter(lambda text: "think>" not in text))
def test_nothing_between_two_different_tags_makes_them_an_answer(letters, between):
    response = f"<answer>{letters[0]}</answer>{between}<answer>{letters[1]}</answer>"
    assert read_answer(response, BIRDS) is None


def test_real_responses_meet_both_thresholds(shared_data):
    with (shared_data / "responses" / "labelled.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    read = [(row, read_answer(row["response"], row["options"])) for row in rows]
    found = [letter == row["stated"] for row, letter in read if row["stated_by"] == "letter"]
    wrong = [letter not in (None, row["stated"]) for row, letter in read]
    assert sum(found) >= 0.95 * len(found)
    assert sum(wrong) <= 0.02 * len(wrong)
