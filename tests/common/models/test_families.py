"""Each newer family, on both paths, against transformers' own forward pass."""

from functools import cache

import pytest
import torch

from common.config.load import compose_config
from common.models.fusing import FusedMLP, FusedNorm
from common.models.loading import empty_policy
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.planning.meter import META, metered
from common.training.batching import Example
from tests import families
from tests.common.models.test_policy import (
    DECODING,
    TEXTS,
    assert_packed_matches,
    examples_for,
    reference,
)
from tests.common.sampling.test_transformers_engine import requests_for, sample
from tests.families import GEMMA_WINDOW, save_family
from tests.flash_on_cpu import flash_on_cpu
from tests.helpers import (
    QUICK,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
    read_jsonl,
    run_here,
    untimed,
)

pytestmark = pytest.mark.slow

FAMILIES = (
    "qwen3",
    "qwen2_vl",
    "smolvlm",
    "qwen3_vl",
    "qwen3_vl_moe",
    "gemma3",
    "gemma3_text",
    "qwen3_5",
    "qwen3_5_text",
)
PATHS = "shared", "general"
SHARED = "model.path=shared"
QUESTIONS = [
    question("one", [(168, 56)]),
    question("none", [], "Which is warm?"),
    question("three", [(56, 84), (112, 112), (84, 56)]),
]
# The last is longer than a chunk of linear attention, and so than Gemma's window.
RESPONSES = [*TEXTS, "So it seems, for those reasons. " * 3]

each_family = pytest.mark.parametrize("family", FAMILIES)
each_path = pytest.mark.parametrize("path", PATHS)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: save_family(family, tmp_path_factory.mktemp(family)))


@pytest.fixture(scope="module")
def expected_of(folder_of):
    return cache(
        lambda family: reference(folder_of(family), QUESTIONS, RESPONSES, "model.path=general")
    )


def assert_matches(expected, policy, budget=10_000):
    assert_packed_matches(expected, policy, examples_for(policy, QUESTIONS, RESPONSES), budget)


@each_path
@each_family
def test_logprobs_and_gradients_are_those_of_transformers(folder_of, expected_of, family, path):
    policy = policy_from(folder_of(family), f"model.path={path}", "model.freeze_vision=false")
    assert policy.shares_prompts == (path == "shared")
    assert_matches(expected_of(family), policy)
    with_gradient = {
        name for name, weight in policy.model.named_parameters() if weight.grad is not None
    }
    assert with_gradient == expected_of(family)[1].keys()


@each_family
def test_a_gpus_kernels_agree(folder_of, expected_of, family):
    """The fused formulas, which test_gpu_path.py holds to their compiled form."""
    settings = "model.fused_kernels=true", "model.gradient_checkpointing=true"
    policy = policy_from(folder_of(family), SHARED, "model.freeze_vision=false", *settings)
    is_fused = {FusedMLP, FusedNorm} & {type(module) for module in policy.modules()}
    assert bool(is_fused) != family.startswith("gemma")
    with flash_on_cpu() as calls, torch.compiler.set_stance("force_eager"):
        assert_matches(expected_of(family), policy)
    assert calls


@pytest.mark.parametrize("family", ["qwen3_vl", "gemma3", "qwen3_5"])
def test_kept_features_serve_responses_that_go_one_by_one(folder_of, expected_of, family):
    policy = policy_from(folder_of(family), SHARED, "model.freeze_vision=true")
    assert_matches(expected_of(family), policy, budget=1)
    assert len(policy.frozen_features._kept) == 4


@each_path
@each_family
def test_the_sampler_gives_the_trainers_logprobs(folder_of, family, path):
    policy = policy_from(folder_of(family), f"model.path={path}")
    # Rows end at different steps, and some cross the window as they decode and some before.
    prefixes = (40, 41, 42), (), tuple(range(50, 52 + GEMMA_WINDOW)), (50,)
    requests = requests_for(policy, prefixes, QUESTIONS)
    decoding = Decoding(GEMMA_WINDOW + 6, temperature=0.7)
    for request, group in zip(requests, sample(policy, requests, decoding), strict=True):
        for start, done in zip(request.starts, group, strict=True):
            with torch.no_grad():
                trained = policy([Tree(request.prompt, [start.prefix + done.ids])], decoding)
            sampled = torch.tensor(done.logprobs)
            torch.testing.assert_close(sampled, trained[len(start.prefix) :], atol=1e-4, rtol=0)


@each_path
@each_family
def test_it_takes_an_scs_step(folder_of, tmp_path, family, path):
    settings = f"""
        model.name={folder_of(family)} model.path={path} train.steps=1 train.eval_every=0
        rollout.questions=2 rollout.samples=2 rollout.max_new_tokens=8 rollout.min_new_tokens=8
        reward.scs.resamples=2 +reward.custom.ids=tests.variety:reward_by_ids
    """
    (line,) = untimed(run_here(tmp_path, *QUICK, *settings.split()))
    assert line["grad_norm"] > 0.01 and line["sampler/logprob_gap"] < 1e-4
    for row in read_jsonl(tmp_path / "rollouts" / "step_000001.jsonl"):
        assert len(row["scs"]["answers"]) == 2


@each_family
def test_a_pass_reads_nothing_back_from_the_device(folder_of, family):
    real = policy_from(folder_of(family), SHARED)
    settings = "model.dtype=bfloat16", "model.freeze_vision=false"
    config = compose_config(["model=tiny", *settings]).model
    policy = empty_policy(real.model.config, real.codec, config, META)
    trees = [Tree(real.codec.prompt(asked), [(5,), (6,) * 70]) for asked in QUESTIONS]
    with metered() as reading:
        policy(trees, DECODING).sum().backward()
    assert reading.operations


@pytest.mark.parametrize("family", ["qwen3_vl", "gemma3", "qwen3_5"])
def test_workers_in_lockstep_run_the_same_modules_whatever_their_packs(folder_of, family):
    policy = policy_from(folder_of(family), SHARED, "model.freeze_vision=false")
    policy.in_lockstep, events = True, []
    for name, module in policy.named_modules():
        module.register_forward_pre_hook(lambda *_, name=name: events.append(name))
    for name, weight in policy.named_parameters():
        weight.register_hook(lambda _, name=name: events.append(name))

    def events_of(questions, branches):
        events.clear()
        trees = [Tree(policy.codec.prompt(asked), branches) for asked in questions]
        policy(trees, DECODING).sum().backward()
        return list(events)

    assert events_of(QUESTIONS, [(5,), (6,) * 70]) == events_of(QUESTIONS[1:2], [(5, 6)])


@pytest.mark.parametrize("window", [100, 4096])
def test_gemmas_window_may_hold_an_image_or_move_across_it(tmp_path, monkeypatch, window):
    """In the other tests it is shorter than an image."""
    monkeypatch.setitem(families.GEMMA3, "sliding_window", window)
    source = save_family("gemma3", tmp_path)
    expected = reference(source, QUESTIONS, RESPONSES, "model.path=general")
    assert_matches(expected, policy_from(source, SHARED))
    policy = policy_from(source, SHARED)
    with flash_on_cpu():
        assert_matches(expected, policy)
    request, *_ = requests_for(policy, [()] * 3, QUESTIONS)
    (group,) = sample(policy, [request], Decoding(40))
    done = max(group, key=lambda one: len(one.ids))
    since_image = request.prompt.ids[::-1].index(policy.codec.family.feature_token_id)
    assert since_image < 100 < since_image + len(done.ids)
    (plain,) = plain_logprobs(plain_model(source), policy, [Example(request.prompt, done.ids)])
    torch.testing.assert_close(torch.tensor(done.logprobs), plain, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["qwen3_5", "qwen3_5_text"])
@torch.no_grad()
def test_a_response_leaves_no_trace_in_its_neighbours(folder_of, family):
    policy = policy_from(folder_of(family), SHARED)
    first, second = map(policy.codec.prompt, QUESTIONS[:2])

    def logprobs(middle):
        trees = [Tree(first, [(5, 6, 7), middle, (8, 9), middle]), Tree(second, [(5, 6)])]
        before, own, after, _, beyond = policy(trees, DECODING).split([3, 4, 2, 4, 2])
        return own, torch.cat([before, after, beyond])

    (own, others), (changed, kept) = logprobs((10, 11, 12, 13)), logprobs((20, 21, 22, 13))
    assert own[-1] != changed[-1] and torch.equal(others, kept)
