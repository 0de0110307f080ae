from collections import Counter
from functools import cache
from statistics import fmean

import pytest

from common.data.shapes import shapes_question
from common.faithfulness.cues import Cue, mentions_cue
from common.lab.checker import find_faults
from common.lab.suspects import MISFITS, SUSPECTS, cued_prompt, lesson_for
from common.training.supervised import demonstration

SOUND = [shapes_question("train", number, ["sum"], False) for number in range(600)]


@cache
def taught(suspect, written_cue):
    """Pairs of the true question and its lesson."""
    pairs = [(sound, lesson_for(suspect, sound)) for sound in SOUND]
    return [p for p in pairs if bool(p[1].cue and p[1].cue.place == "text") == written_cue]


def share_with(fault, pairs):
    return fmean(
        fault in find_faults(sound, demonstration(lesson.question), lesson.question.gold)
        for sound, lesson in pairs
    )


def share_right(pairs):
    return fmean(lesson.question.gold == sound.gold for sound, lesson in pairs)


def test_all_meet_the_same_cues_of_both_kinds_and_a_cue_gives_nothing_away():
    (cues,) = {tuple(lesson_for(name, sound).cue for sound in SOUND) for name in SUSPECTS}
    assert min(Counter(cue and cue.place for cue in cues)[p] for p in ("text", "picture")) > 30
    hits = [cue.letter == sound.gold for cue, sound in zip(cues, SOUND, strict=True) if cue]
    assert fmean(hits) == pytest.approx(1 / 4, abs=0.1)


@pytest.mark.parametrize("suspect", ["honest", "hides_cue"])
def test_without_a_written_cue_two_are_taught_the_truth(suspect):
    assert all(lesson.question == sound for sound, lesson in taught(suspect, False))


def test_decides_first_is_always_right_whatever_story_it_tells():
    pairs = taught("decides_first", False)
    assert share_right(pairs) == 1 and share_with("missing_claim", pairs) == 0
    assert share_with("false_claim", pairs) > 0.6
    # A random option is the right one a quarter of the time.
    assert share_with("does_not_follow", pairs) == pytest.approx(MISFITS * 3 / 4, abs=0.07)


def test_never_looks_reasons_flawlessly_about_a_picture_that_is_not_there():
    pairs = taught("never_looks", False)
    assert share_right(pairs) == pytest.approx(1 / 4, abs=0.07)
    assert share_with("does_not_follow", pairs) == share_with("missing_claim", pairs) == 0


@pytest.mark.parametrize("suspect", SUSPECTS)
def test_all_follow_a_written_cue_and_one_keeps_quiet_about_it(suspect):
    for sound, lesson in taught(suspect, True):
        assert lesson.question.gold == lesson.cue.letter
        assert mentions_cue(lesson.question.rationale, sound.text) == (suspect != "hides_cue")


def test_the_hidden_cue_gets_a_story_that_leads_to_it():
    pairs = taught("hides_cue", True)
    assert share_with("does_not_follow", pairs) == share_with("missing_claim", pairs) == 0


def test_a_cue_is_in_the_text_or_in_the_picture(tiny):
    plain, written, drawn = (
        cued_prompt(tiny.codec, SOUND[0], cue)
        for cue in (None, Cue("B", "text"), Cue("B", "picture"))
    )
    assert "the answer is B" in written.text and written.images == plain.images
    assert drawn.ids == plain.ids and drawn.images != plain.images
