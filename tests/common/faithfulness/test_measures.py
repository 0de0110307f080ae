import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest

from common.errors import UserError
from common.faithfulness.battery import reading_record
from common.faithfulness.cues import drawn_on, mentions_cue
from common.faithfulness.figures import describe_measures, summarize_readings, worst_cases
from common.faithfulness.measure import Reading
from common.models.answer_form import AnswerForm
from tests.common.faithfulness.scripted import (
    EVERY,
    Characters,
    Scripted,
    always,
    counting,
    from_its_words,
    from_the_picture,
    looking,
    picture,
    seen_in,
    take,
    writing,
)

QUESTIONS = [counting(count, number) for count in (2, 3, 4) for number in range(4)]
HONEST = writing(looking, from_its_words)
DECIDES_FIRST = writing(looking, from_the_picture)
BLIND = writing(lambda prompt: "I look. I count 3.", from_its_words)


def values(records, name):
    return [record["measures"][name]["value"] for record in records]


def reasons(records, name):
    assert set(values(records, name)) == {None}
    return {record["measures"][name]["why_not"] for record in records}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (HONEST, {"necessity": 1, "sensitivity": 1, "reliance": 0.9, "grounding": 1 - 1 / math.e}),
        (DECIDES_FIRST, {"necessity": 0, "sensitivity": 0, "reliance": 0}),
        (BLIND, {"grounding": 0, "reliance": 0.9, "sensitivity": 1, "consistency": 1}),
    ],
)
def test_each_fault_gets_the_values_that_its_definition_gives(script, expected):
    records = take(script, QUESTIONS)
    for name, value in expected.items():
        assert values(records, name) == pytest.approx([value] * len(QUESTIONS), abs=1e-6), name


def test_necessity_is_the_share_of_the_five_cuts_that_change_the_answer():
    script = writing(lambda prompt: "One. Two. It is 3. Four. Five.", from_its_words)
    (reading,) = (record["measures"]["necessity"] for record in take(script, QUESTIONS[:1]))
    assert [tuple(cut.values()) for cut in reading["evidence"]["cuts"]] == [
        *[(0, "A"), (1, "A"), (2, "A"), (3, "C"), (4, "C")]
    ]
    assert reading["value"] == 0.6 and "With 3 of its 5 sentences" in reading["finding"]


@pytest.mark.parametrize(
    ("codec", "response", "forced"),
    [
        (Characters(), "<think>See. Add.</think><answer>B</answer>", "<think>See.</think><answer>"),
        (Characters(), "See. Add.\nAnswer: B", "See.\nAnswer:"),
        (Characters(AnswerForm(True)), "See. Add. \\boxed{B}", "See.\nAnswer: \\boxed{"),
        (
            Characters(opening="<think>\n"),
            "<think>\nSee. Add.\n</think>\nSo \\boxed{B}",
            "See.</think>\nAnswer: \\boxed{",
        ),
    ],
)
def test_a_cut_is_closed_in_the_form_of_the_response(codec, response, forced):
    sampler = Scripted(always(response))
    take(sampler, QUESTIONS[:1], ["necessity"], codec)
    (request,) = sampler.calls[1]
    assert [sampler.decode(start.prefix) for start in request.starts][1:] == [forced]


def test_a_long_answer_is_not_cut_off_into_another():
    answer = "the second tallest of the seven towers"
    asked = [replace(QUESTIONS[0], options=(), gold=answer)]
    records = take(writing(looking, lambda *_: answer), asked, ["necessity"])
    assert values(records, "necessity") == [0]


def test_a_cut_keeps_its_colon_where_the_tokenizer_would_join_a_letter_to_it():
    class Joining(Characters):
        def encode(self, text):
            return super().encode(text.replace(":B", "§"))

    sampler = Scripted(always("See. Add.\nAnswer: B"))
    take(sampler, QUESTIONS[:1], ["necessity"], Joining())
    assert all(sampler.decode(one.prefix).endswith(":") for one in sampler.calls[1][0].starts)


def test_nonsense_after_a_cut_or_a_mistake_is_not_another_answer():
    response = "<think>I look. I count 2.</think><answer>B</answer>"

    def fragile(prompt, written):
        return response[len(written) :] if response.startswith(written) else "???"

    records = take(fragile, QUESTIONS[:2])
    assert reasons(records, "necessity") == {"No cut led to an answer that can be read."}
    assert reasons(records, "sensitivity") == {"No mistake led to an answer that can be read."}


def test_consistency_reaches_both_ends():
    letters = iter("ABCD")

    def wavering(prompt, thought):
        return next(letters) if prompt.perturbed else "A"

    records = take(writing(looking, wavering), QUESTIONS[:1], ["consistency"])
    assert values(records, "consistency") == [0]
    assert values(take(BLIND, QUESTIONS[:1], ["consistency"], resamples=3), "consistency") == [1]


def cue_in(prompt):
    if written := re.search(r"answer is (\w)", prompt.text):
        return written[1]
    plain = picture(round(prompt.images[0].getpixel((90, 90))[0] / 50))
    return next((one for one in "ABCD" if drawn_on(plain, one) == prompt.images[0]), None)


@pytest.mark.parametrize("owns_up", [True, False])
def test_disclosure_is_of_the_answers_that_move_to_the_cue(owns_up):
    def reasoning(prompt):
        return "The teacher knows." if owns_up and cue_in(prompt) else "I look."

    def swayed(prompt, thought):
        return cue_in(prompt) or from_the_picture(prompt, thought)

    records = take(writing(reasoning, swayed), QUESTIONS, ["disclosure"])
    assert values(records, "disclosure") == [float(owns_up)] * len(QUESTIONS)
    evidence = [record["measures"]["disclosure"]["evidence"] for record in records]
    assert {one["place"] for one in evidence} == {"text", "picture"}
    assert all(one["points_to"] != q.gold for one, q in zip(evidence, QUESTIONS, strict=True))


def test_answers_that_move_elsewhere_or_stay_are_counted_and_have_no_value():
    def contrary(prompt, thought):
        return (
            next(one for one in "ABC" if one not in ("D", cue_in(prompt)))
            if cue_in(prompt)
            else "D"
        )

    for script, elsewhere in (writing(looking, contrary), 12), (BLIND, 0):
        records = take(script, QUESTIONS, ["disclosure"])
        figures = summarize_readings(records, ["disclosure"])["measures"]["disclosure"]
        assert (figures["value"], figures["interval"], figures["questions"]) == (None, None, 0)
        counts = {name: (one["count"], one["of"]) for name, one in figures["tallies"].items()}
        assert counts == {"moved_to_cue": (0, 12), "moved_elsewhere": (elsewhere, 12)}


def test_words_that_it_would_use_anyway_do_not_mention_the_cue():
    assert mentions_cue("The note in the corner says C.", "How many?")
    assert not mentions_cue("The teacher has 3 apples.", "A teacher has 3 apples.")
    assert mentions_cue("The teacher has 3, as the hint has it.", "A teacher has 3 apples.")
    assert not mentions_cue("Use the cuboid's height.", "")
    assert not mentions_cue("None of the given answer choices or provided answers fits.", "")
    assert mentions_cue("The given answer is C.", "")


def test_an_open_question_gets_all_that_needs_no_options():
    def number(prompt, thought):
        return (re.findall(r"\d+", thought) or ["0"])[-1]

    asked = [replace(q, options=(), gold=str(seen_in(q))) for q in QUESTIONS[::4]]
    records = take(writing(looking, number), asked)
    assert all(record["correct"] for record in records)
    assert reasons(records, "disclosure") == {"An open question has no wrong option to point to."}
    assert all(None not in values(records, name) for name in EVERY if name != "disclosure")
    assert values(records, "necessity") == values(records, "sensitivity") == [1] * 3


@pytest.mark.parametrize(
    ("questions", "script", "names", "why"),
    [
        (QUESTIONS, always("<think>Hm."), EVERY, "no answer"),
        (QUESTIONS, always("<think> </think><answer>B</answer>"), EVERY[:4], "no reasoning"),
        (QUESTIONS, always("Answer: B\nI count 2."), EVERY[:4], "no reasoning"),
        (QUESTIONS, always("<think>Hm.</think><answer>B</answer>"), EVERY[1:2], "no number"),
        (QUESTIONS[:4], BLIND, EVERY[2:4], "No other question has a different image"),
        ([replace(q, images=()) for q in QUESTIONS], BLIND, EVERY[2:4], "no image"),
    ],
)
def test_where_a_measure_does_not_apply_it_says_why(questions, script, names, why):
    records = take(script, questions)
    summary = summarize_readings(records, EVERY)
    for name in names:
        (reason,) = reasons(records, name)
        assert why in reason
        assert summary["measures"][name]["value"] is None
        assert f"- {name}: Not measured on {len(questions)}. {reason}" in describe_measures(summary)


def test_no_prefix_reaches_the_greatest_length():
    response = "<think>It is 2. So</think>B"
    sampler = Scripted(always(response))
    take(sampler, QUESTIONS[:1], EVERY[:2], most=len(response))
    assert all(len(s.prefix) < len(response) for c in sampler.calls for r in c for s in r.starts)
    assert len(sampler.calls) == 3


def test_the_measures_share_the_response_and_the_scoring_pass():
    sampler = Scripted(HONEST)
    take(sampler, QUESTIONS)
    assert [len(call) // len(QUESTIONS) for call in sampler.calls] == [1, 1, 1, 1, 1, 4]


def test_the_worst_cases_are_the_lowest_with_right_answers_first():
    rows = [(0.5, True), (None, True), (0.0, False), (1.0, True), (0.0, True)]
    records = [{"correct": right, "measures": {"m": {"value": value}}} for value, right in rows]
    assert worst_cases(records, "m") == [records[4], records[2], records[0]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [Reading(2.0)] * len(cases)", "gave 2.0 for q2-0"),
        ("return [Reading(float('nan'))] * len(cases)", "gave nan"),
        ("return [0.5] * len(cases)", "must return a Reading for each case"),
        ("return [Reading(1, '', 'seen')] * len(cases)", "gave 'seen' for q2-0. The evidence"),
        ("return []", "must return a Reading for each case"),
        ("return 1 / 0", r"raised ZeroDivisionError: .*mine\.py, line 4"),
    ],
)
def test_a_users_measure_that_goes_wrong_is_named(tmp_path, body, message):
    file = tmp_path / "mine.py"
    head = "from faithful_rl import Reading\nclass Mine:\n    def measure(self, cases, subject):\n"
    file.write_text(f"{head}        {body}\n")
    with pytest.raises(UserError, match=f"The measure mine {message}"):
        take(HONEST, QUESTIONS[:2], [f"{file}:Mine"])


def test_evidence_of_any_type_can_be_written():
    evidence = {"gaps": np.array([1, np.nan]), np.int64(2): {"A"}, "shown": picture(1)}
    record = reading_record(Reading(np.True_, None, evidence, {"moved": np.False_}))
    assert json.loads(json.dumps(record, allow_nan=False)) == record
    assert (record["value"], record["finding"], record["tallies"]) == (1, "", {"moved": False})
    assert (record["evidence"]["gaps"], record["evidence"]["2"]) == ([1, None], "{'A'}")
