"""Scoring given tokens with transformers. vLLM's turn is in vllm_checks.py."""

from dataclasses import replace
from unittest import mock

import pytest
import torch

from common.errors import UserError
from common.models.prompt import Decoding
from common.sampling.sampler import Given, Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.batching import Example
from tests.helpers import plain_logprobs, plain_model, policy_from, question

SIZES = [(112, 56)], [], [(56, 56), (56, 84)]
RESPONSES = [(40,), (41, 42, 43), tuple(range(50, 70)), (41, 42, 43)]


@pytest.fixture(scope="module", params=["shared", "general"])
def policy(request, tiny_folder):
    return policy_from(tiny_folder, f"model.path={request.param}")


@pytest.fixture(scope="module")
def prompts(policy):
    return [policy.codec.prompt(question(sizes=sizes)) for sizes in SIZES]


@torch.no_grad()
def test_scores_are_transformers_own_however_they_are_batched(policy, prompts, tiny_folder):
    model = plain_model(tiny_folder)
    asked = [Given(prompt, RESPONSES[n:]) for n, prompt in enumerate(prompts)]
    asked.insert(1, Given(prompts[0], []))
    plain = [
        plain_logprobs(model, policy, [Example(given.prompt, ids) for ids in given.responses])
        for given in asked
    ]
    passes = []
    for budget in 10_000, len(prompts[0].ids) + 45, 1:
        with mock.patch.object(policy, "forward", wraps=policy.forward) as forward:
            scored = TransformersSampler(policy, budget).score(iter(asked))
        passes.append(forward.call_count)
        for ours, theirs in zip(scored, plain, strict=True):
            assert ours == [pytest.approx(one.tolist(), abs=1e-5) for one in theirs]
    assert 1 == passes[0] < passes[1] <= passes[2] == 9


@pytest.mark.parametrize("greedy", [True, False])
def test_a_samplers_own_logprobs_are_its_scores(policy, prompts, greedy):
    sampler = TransformersSampler(policy, 10_000)
    sampled = sampler.sample([Request(p, [Start(0)]) for p in prompts], Decoding(8, greedy=greedy))
    scored = sampler.score(
        Given(p, [done.ids]) for p, (done,) in zip(prompts, sampled, strict=True)
    )
    assert scored == [[pytest.approx(done.logprobs, abs=1e-5)] for (done,) in sampled]


def test_what_could_not_have_been_sampled_is_refused(policy, prompts):
    sampler = TransformersSampler(policy, 10_000)
    for token in policy.banned_ids[0], policy.banned_ids[-1], -1, 10**6:
        with pytest.raises(UserError, match=f"token {token} cannot be scored"):
            sampler.score([Given(prompts[0], [(40,), (41, token)])])
    with pytest.raises(UserError, match="without tokens"):
        sampler.score([Given(prompts[0], [()])])
    assert sampler.score([]) == []


def test_a_limit_ends_one_start_and_leaves_the_others(policy, prompts):
    free, continued = Start(0), Start(1, (40, 41))
    starts = [
        free,
        continued,
        *(replace(s, limit=n) for n in (1, 3, 99) for s in (free, continued)),
    ]
    requests = [Request(prompts[1], []), Request(prompts[0], starts)]
    nothing, sampled = TransformersSampler(policy, 10_000).sample(requests, Decoding(8, 8))
    assert nothing == [] and all(done.cut_off for done in sampled)
    whole = [done.ids for done in sampled[:2]]
    assert list(map(len, whole)) == [8, 6]
    assert [done.ids for done in sampled[2:]] == [ids[:n] for n in (1, 3, 99) for ids in whole]
    with pytest.raises(UserError, match="limit=0"):
        Start(0, limit=0)
