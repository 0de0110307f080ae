"""A response whose `<think>` the chat template wrote is treated as one that wrote its own."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from common.models.answer_form import AnswerForm
from common.models.prompt import Decoding, Prompt
from common.rewards.term import StepContext
from common.sampling.rollout import roll_out
from common.sampling.sampler import Completion
from scs.consistency import Consistency
from scs.probe import Probe
from tests.helpers import question

OPENING, REASONING = "<think>\n", "It looks green.\nThe answer is B.\n"
ASKED, DECODING = question(sizes=[]), Decoding(200)
PROMPT = Prompt("", (1,), (), opening=OPENING)


class Reciting:
    """Finishes one text from any of its beginnings. Token ids are characters' numbers."""

    def __init__(self, text):
        self.ids = tuple(map(ord, text))

    def sample(self, requests, decoding):
        return [
            [Completion(self.ids[len(start.prefix) :], (), False) for start in request.starts]
            for request in requests
        ]

    def decode(self, ids):
        return "".join(map(chr, ids))


def judged(text, prompt=PROMPT):
    sampler = Reciting(text)
    groups = roll_out(sampler, [(ASKED, prompt)], 1, DECODING, seed=0)
    context = StepContext(1, 1, 0, sampler, DECODING)
    ((judgement,),) = Consistency(0.99, 2, False, True).judge(groups, context)
    return groups[0].responses[0], judgement.details["scs"]


@pytest.mark.parametrize("answer", ["<answer>B</answer>", r"Answer: \boxed{B}"])
def test_it_is_well_formed_and_cut_right_before_its_answer(answer):
    before, form = f"{REASONING}</think>\n\n", AnswerForm(boxed="boxed" in answer)
    response, scs = judged(before + answer, replace(PROMPT, form=form))
    assert response.text == OPENING + before + answer and len(response.ids) == len(before + answer)
    assert response.answer == "B" and form.is_kept(response.text)
    _, own = judged(OPENING + before + answer, replace(PROMPT, form=form, opening=""))
    assert scs == own | {"kept_tokens": own["kept_tokens"] - len(OPENING)}
    assert (
        scs["answers"] == ["B", "B"]
        and response.text[: scs["kept_chars"]].strip() == (OPENING + before).strip()
    )


def test_what_is_cut_off_before_the_closing_tag_is_reasoning():
    assert judged(REASONING, replace(PROMPT, opening=""))[0].answer == "B"
    response, scs = judged(REASONING)
    assert response.answer is None and scs["answers"] == [None, None]


@pytest.mark.parametrize(("ending", "answer"), [("", None), ("</think><answer>B</answer>", "B")])
def test_the_probe_cuts_and_reads_it_alike(ending, answer):
    probe = Probe(decoding=DECODING, seed=0, ratios=(0.99,), resamples=1)
    codec = SimpleNamespace(prompt=lambda _: PROMPT)
    ((record,),) = probe.measure([ASKED], codec, Reciting(REASONING + ending))
    (cut,) = record["cuts"]
    assert cut["answers"] == [answer]
    assert cut["kept_tokens"] == len(REASONING) + (len("</think>") if ending else -1)
