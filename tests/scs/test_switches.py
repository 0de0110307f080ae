import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.errors import UserError
from common.grading.answer import names_answer
from common.reporting.run_payment import explain_reward
from scs.consistency import Consistency
from scs.truncation import before_any_answer
from tests.helpers import OPTIONS, group_of
from tests.scs.test_consistency import SOUND, ScriptedSampler, answering, judge

LOOKING = "I look at every shape in turn."


def decode(ids):
    return "".join(map(chr, ids))


def cut(text, options=OPTIONS):
    return decode(before_any_answer(tuple(map(ord, text)), options, decode))


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        ("<think>", f"The answer is B. {LOOKING}"),
        (f"<think>{LOOKING} ", f"That square is green. {LOOKING}"),
        (f"<think>{LOOKING} ", "It looks like green.</think>"),
        (f"<think>\n{LOOKING}\n", "So the answer is C"),
        (f"{LOOKING} ", "The answer is B. The answer is C."),
        (f"<think>{LOOKING} So the answer is", ""),
        ("", ""),
    ],
)
def test_the_cut_falls_before_the_first_sentence_that_names_an_answer(kept, dropped):
    assert cut(kept + dropped) == kept


@given(
    st.lists(
        st.sampled_from([LOOKING, "The answer is B.", "It is green.", "Hm,", "\n", "(C)"]),
        max_size=6,
    ),
    st.sampled_from([OPTIONS, ()]),
)
def test_what_is_kept_names_no_answer(sentences, options):
    text = "<think>" + " ".join(sentences)
    kept = cut(text, options)
    assert text.startswith(kept) and not names_answer(kept, options)


def test_an_answer_stated_early_earns_only_with_the_usual_cut():
    def copy_or_guess(prefix, rng):
        return answering("B" if "is B" in prefix else rng.choice("ABCD"))

    group = group_of([f"<think>The answer is B. {LOOKING}{answering('B')}"] * 8)
    (usual,), (early,) = (
        judge([group], ScriptedSampler(copy_or_guess), cut=where)
        for where in ("before_answer", "before_any_answer")
    )
    assert all(one.value == 0.75 and one.metrics["scs/answer_before_cut"] for one in usual)
    assert {one.details["scs"]["kept_chars"] for one in early} == {len("<think>")}
    assert sum(one.value for one in early) / 8 < 0.5


def test_the_own_answer_counts_as_one_more():
    group = group_of([SOUND, SOUND.replace(">B<", ">A<"), "<think>Nothing comes of this"])
    (judged,) = judge([group], ScriptedSampler(lambda *_: answering("A")), count_own_answer=True)
    assert [one.value for one in judged] == [0.5, 0.75, 0.5]
    (judged,) = judge([group], ScriptedSampler(lambda *_: "?"), count_own_answer=True)
    assert judged[0].value == -0.25


def test_wrong_answers_are_neither_paid_nor_resampled_and_right_ones_stay_as_they_were():
    group = group_of([SOUND.replace(">B<", ">A<"), SOUND])
    sampler = ScriptedSampler(lambda _, rng: answering(rng.choice("AB")))
    ((wrong, right),) = judge([group], sampler, correct_only=True)
    assert sum(len(request.starts) for request in sampler.requests) == 4
    (usual,) = judge([group], sampler)
    assert wrong.value == 0 < usual[0].value and right == usual[1]

    reward = compose_config(["reward=scs", "reward.scs.correct_only=true"]).reward
    line = {"terms": {"accuracy": 0.0, "consistency": 0.0}, "reward": 0.0, "answer": "A"}
    assert explain_reward(line, reward).workings[1].reason == "paid to right answers only"


def test_the_continuations_are_saved_on_request():
    sampler = ScriptedSampler(lambda _, rng: answering(rng.choice("ABCD")))
    ((saved,),), ((usual,),) = (judge([group_of([SOUND])], sampler, save_text=s) for s in (1, 0))
    record = saved.details["scs"]
    assert record.pop("continuations") == list(map(answering, record["answers"]))
    assert saved == usual


def test_the_switches_reach_the_term_and_not_the_measure():
    typed = "cut=before_any_answer count_own_answer=true correct_only=true save_text=true"
    reward = compose_config(["reward=scs", *(f"reward.scs.{one}" for one in typed.split())]).reward
    term = build_reward(reward, []).terms["consistency"]
    assert term == Consistency(0.8, 4, True, True, "before_any_answer", True, True, True)
    assert reward.scs.plain.switched_on == {"save_text": True}
    with pytest.raises(UserError, match=r"(?s)reward\.scs\.cut=early.*before_any_answer"):
        compose_config(["reward=scs", "reward.scs.cut=early"])


def test_a_users_class_in_the_terms_place_gets_the_settings_that_it_always_got():
    reward = compose_config(["reward=scs", "reward.terms.consistency._target_=my.Own"]).reward
    given = {"_target_", "truncation_ratio", "resamples", "noise", "share_views"}
    assert reward.settings_of("consistency").keys() == given
