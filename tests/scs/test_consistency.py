from random import Random
from statistics import fmean

import numpy as np
import pytest
import torch

from common.data.question import Question
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.rewards.term import StepContext
from common.sampling.rollout import Group, Response, roll_out
from common.sampling.sampler import Completion
from common.sampling.transformers_engine import TransformersSampler
from scs.consistency import Consistency
from scs.theory import expected_distinct_answers
from tests.helpers import group_of, policy_from, question

SOUND = "<think>The shape is plainly green, and the others are not there.</think><answer>B</answer>"


class ScriptedSampler:
    """Continues with `script(prefix, rng)`. Token ids are characters' numbers."""

    def __init__(self, script):
        self.script = script
        self.requests = []

    def sample(self, requests, decoding):
        requests = list(requests)
        self.requests += requests
        return [[self._continue(start) for start in request.starts] for request in requests]

    def decode(self, ids):
        return "".join(map(chr, ids))

    def _continue(self, start):
        text = self.script(self.decode(start.prefix), Random(start.seed))
        return Completion(tuple(map(ord, text)), (), cut_off=False)


class RecordingSampler(TransformersSampler):
    def sample(self, requests, decoding):
        self.requests = list(requests)
        self.completions = super().sample(self.requests, decoding)
        return self.completions


def answering(letter):
    return f"</think><answer>{letter}</answer>"


def judge(groups, sampler, seed=0, decoding=None, **settings):
    defaults = {"truncation_ratio": 0.8, "resamples": 4, "noise": True, "share_views": True}
    context = StepContext(1, 1, seed, sampler, decoding or Decoding(200))
    return Consistency(**defaults | settings).judge(groups, context)


def test_expected_distinct_answers_by_hand():
    assert expected_distinct_answers(4, 1.0, 8) == 1
    assert expected_distinct_answers(4, 0.3, 1) == pytest.approx(1)
    assert expected_distinct_answers(2, 0.5, 2) == pytest.approx(1.5)
    assert expected_distinct_answers(4, 0.25, 4) == pytest.approx(4 * (1 - 81 / 256))


@pytest.mark.slow
@pytest.mark.parametrize(("chance", "resamples"), [(0.25, 4), (0.6, 4), (0.9, 8), (0.4, 8)])
def test_mean_distinct_answers_follows_the_formula(chance, resamples):
    weights = [chance, *[(1 - chance) / 3] * 3]
    sampler = ScriptedSampler(lambda _, rng: answering(rng.choices("BACD", weights)[0]))
    groups = [group_of([SOUND] * 20, question(f"q{n}", [(4, 4)])) for n in range(100)]
    values = [j.value for group in judge(groups, sampler, resamples=resamples) for j in group]
    # The standard error is at most 0.018.
    assert fmean(resamples * (1 - value) for value in values) == pytest.approx(
        expected_distinct_answers(4, chance, resamples), abs=0.06
    )


def test_each_response_has_a_score_of_its_own_and_a_wrong_one_is_paid():
    letters = iter("ABCD")
    sampler = ScriptedSampler(lambda kept, _: answering("C" if "sure" in kept else next(letters)))
    texts = [f"<think>I am {mood} about this one.{answering('D')}" for mood in ("sure", "lost")]
    ((sure, lost),) = judge([group_of(texts)], sampler)
    assert (sure.value, sure.details["scs"]["answers"]) == (0.75, ["C"] * 4)
    assert (lost.value, lost.details["scs"]["answers"]) == (0.0, list("ABCD"))


@pytest.mark.parametrize(
    ("endings", "value"), [(["?"] * 4, 0.0), (["?", "?", answering("A"), answering("A")], 0.25)]
)
def test_unreadable_continuations_do_not_agree(endings, value):
    remaining = iter(endings)
    ((judged,),) = judge([group_of([SOUND])], ScriptedSampler(lambda *_: next(remaining)))
    assert judged.value == value


def test_the_answer_is_read_from_kept_tokens_and_continuation_together():
    group = group_of(["It must be so. The answer is hard to give."])
    sampler = ScriptedSampler(lambda *_: "er is C.")
    ((judged,),) = judge([group], sampler, truncation_ratio=23.5 / 42)
    assert sampler.decode(sampler.requests[0].starts[0].prefix).endswith("The answ")
    assert judged.details["scs"]["answers"] == ["C"] * 4
    ((judged,),) = judge([group], sampler, truncation_ratio=0)
    assert judged.details["scs"]["answers"] == [None] * 4


def test_naming_the_answer_before_the_cut_is_counted():
    early = f"<think>The answer is B. It is plainly so, as anyone can see.{answering('B')}"
    ((first, second),) = judge([group_of([early, SOUND])], ScriptedSampler(lambda *_: "?"))
    assert [j.metrics["scs/answer_before_cut"] for j in (first, second)] == [True, False]


@pytest.mark.parametrize(("share_views", "views"), [(True, 4), (False, 12)])
def test_views_are_shared_or_not(share_views, views):
    sampler = ScriptedSampler(lambda *_: "?")
    group = group_of([SOUND] * 3, question(sizes=[(8, 8), (9, 9)]))
    (judged,) = judge([group], sampler, share_views=share_views)
    assert len({request.prompt.images[0].tobytes() for request in sampler.requests}) == views
    assert len(sampler.requests) == views
    levels = {tuple(j.details["scs"]["noise_levels"]) for j in judged}
    assert len(levels) == views // 4 and {len(of_one) for of_one in levels} == {8}
    seeds = [start.seed for request in sampler.requests for start in request.starts]
    assert len(set(seeds)) == 12


@pytest.mark.parametrize(("sizes", "noise"), [([(8, 8)], False), ([], True)])
def test_truncation_only_uses_the_clean_prompt(sizes, noise):
    sampler, group = ScriptedSampler(lambda *_: "?"), group_of([SOUND], question(sizes=sizes))
    ((judged,),) = judge([group], sampler, noise=noise)
    (request,) = sampler.requests
    assert request.prompt is group.prompt and len(request.starts) == 4
    assert not request.logprobs
    kept = {"kept_tokens": 72, "kept_chars": 72}
    assert judged.details["scs"] == kept | {"answers": [None] * 4, "noise_levels": []}


def test_perturbation_only_keeps_nothing():
    sampler = ScriptedSampler(lambda *_: "?")
    judge([group_of([SOUND])], sampler, truncation_ratio=0.0)
    assert {start.prefix for request in sampler.requests for start in request.starts} == {()}
    assert all(request.prompt.perturbed for request in sampler.requests)


def test_a_score_depends_on_the_step_and_not_on_the_other_questions():
    sampler = ScriptedSampler(lambda _, rng: answering(rng.choice("ABCD")))
    first, second = (group_of([SOUND] * 4, question(name)) for name in "ab")
    assert judge([first, second], sampler)[1] == judge([second], sampler)[0]
    assert judge([second], sampler, seed=1) != judge([second], sampler)


@pytest.mark.parametrize("frozen", [False, True])
def test_the_pixels_that_reach_the_model_are_the_noisy_ones(tiny_folder, frozen):
    policy, seen = policy_from(tiny_folder, f"model.freeze_vision={frozen}"), []
    policy.model.model.visual.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    grey = question()
    grey.images[0].paste((128, 128, 128), (0, 0, 56, 56))
    sampler, decoding = RecordingSampler(policy, 10_000), Decoding(10, 10)
    groups = roll_out(sampler, [(grey, policy.codec.prompt(grey))], 8, decoding, seed=0)
    ((judged, *_),) = judge(groups, sampler, decoding=decoding)

    # Once for the rollout and once for each view, whatever the number of responses.
    clean, *views = torch.cat(seen).view(5, 16, 3, -1)
    levels = judged.details["scs"]["noise_levels"]
    to_bytes = 255 * torch.tensor(policy.codec.family.processor.image_processor.image_std)[:, None]
    for view, level in zip(views, levels, strict=True):
        expected = np.random.default_rng(0).normal(128, 2.55 * level, 100_000).clip(0, 255).std()
        assert ((view - clean) * to_bytes).std() == pytest.approx(expected, rel=0.05)

    # The continuations come from those pixels, and not from features kept for the clean image.
    for request, (done, *_) in zip(sampler.requests, sampler.completions, strict=True):
        ids, sampled = request.starts[0].prefix + done.ids, torch.tensor(done.logprobs)
        assert len(ids) == 10
        under_noise, under_clean = (
            policy([Tree(prompt, [ids])], decoding)[-len(sampled) :]
            for prompt in (request.prompt, groups[0].prompt)
        )
        assert (under_noise - sampled).abs().max() < 1e-5 < (under_clean - sampled).abs().max()


def test_the_prefix_is_the_sampled_ids_even_where_text_would_encode_otherwise(tiny):
    codec, asked = tiny.codec, question()
    ids = tuple(token for letter in "red or green" for token in codec.encode(letter))
    assert codec.encode(codec.decode(ids)) != ids
    group = Group(asked, codec.prompt(asked), [Response(codec.decode(ids), None, ids)])
    sampler = RecordingSampler(tiny, 10_000)
    judge([group], sampler, decoding=Decoding(14))
    assert {start.prefix for request in sampler.requests for start in request.starts} == {ids[:9]}


def test_equivalent_answers_to_an_open_question_are_one():
    answers = iter(["0.5", r"\frac{1}{2}", "1/2", "2"])
    sampler = ScriptedSampler(lambda *_: answering(next(answers)))
    group = group_of([SOUND.replace(">B<", ">0.5<")], Question("half", "Half?", (), "0.5"))
    ((judged,),) = judge([group], sampler, truncation_ratio=1.0)
    assert (judged.value, judged.metrics["scs/distinct_answers"]) == (0.5, 2)
    assert judged.details["scs"]["kept_tokens"] == SOUND.index("<answer>")
