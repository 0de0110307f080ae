"""Checks on real vLLM. Each runs in a process of its own, since vLLM changes global state."""

import gc
import os
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from common.config.load import compose_config
from common.errors import UserError
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.parallel.world import joined_world
from common.sampling import vllm_engine, vllm_start
from common.sampling.sampler import Given, Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.sampling.vllm_folder import model_folder
from common.sampling.vllm_start import engine_options, set_environment
from common.training.batching import Example
from scs.perturbation import draw_view
from tests.families import INTERNVL_PIXELS
from tests.helpers import (
    QUICK,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
    run_here,
    untimed,
)

DECODING = Decoding(max_new_tokens=10, min_new_tokens=6, temperature=0.7)
TOLERANCE = 1e-4


def sample(engine, prompt, decoding=DECODING, prefix=(), seed=0):
    return engine.sample([Request(prompt, [Start(seed, prefix)])], decoding)[0][0]


@torch.no_grad()
def gap(policy, prompt, done, prefix=(), decoding=DECODING):
    ours = policy([Tree(prompt, [prefix + done.ids])], decoding)[len(prefix) :]
    return (ours.cpu() - torch.tensor(done.logprobs)).abs().max().item()


def check_engine(source):
    settings = [f"model.max_pixels={INTERNVL_PIXELS}"]
    policy = policy_from(source, *settings)
    config = compose_config(["model=tiny", "engine=vllm", *settings])
    engine = vllm_engine.VllmSampler(policy, config, max_images=2)
    engine.wake()
    check_start(engine, policy)
    sizes = [[(112, 56)], [], [(56, 56), (112, 112)]]
    prompts = [policy.codec.prompt(question(sizes=of_one)) for of_one in sizes]

    # The engine itself raises if vLLM's prompt ids are not the trainer's.
    for prompt in prompts:
        for prefix in (), (40, 41, 42):
            done = sample(engine, prompt, prefix=prefix)
            assert gap(policy, prompt, done, prefix) < TOLERANCE
            assert 6 < len(prefix + done.ids) <= 10
        greedy = Decoding(10, greedy=True)
        assert (
            sample(engine, prompt, greedy).ids
            == sample(TransformersSampler(policy, 999), prompt, greedy).ids
        )
    prompt = prompts[0]
    assert (
        sample(engine, prompt).ids
        == sample(engine, prompt).ids
        != sample(engine, prompt, seed=1).ids
    )

    check_without_logprobs(engine, prompt)
    check_nucleus(engine, policy, prompt)
    check_limit(engine, prompt)
    check_scores(engine, policy, plain_model(source), prompts)
    check_scores_at_full_length(engine, prompt)

    if prompt.images:
        check_image_work(engine, prompts[2])
        check_noisy_views(engine, policy, prompt)
        with pytest.raises(RuntimeError, match="other tokens than the trainer's"):
            sample(engine, replace(prompt, ids=prompt.ids[1:]))
    check_sync(engine, policy, prompt)
    check_ends(engine, policy, prompt)
    check_gpu_options(engine, policy, config)


def check_start(engine, policy):
    from vllm import envs

    with model_folder(policy) as folder:
        assert engine._llm.model_config.model == str(folder)
    assert not envs.VLLM_USE_FLASHINFER_SAMPLER


def check_without_logprobs(engine, prompt):
    starts = [Start(0), Start(1, (40, 41))]
    with mock.patch.object(engine._llm, "generate", wraps=engine._llm.generate) as generate:
        full, bare = engine.sample(
            [Request(prompt, starts), Request(prompt, starts, logprobs=False)], DECODING
        )
    assert [settings.logprobs for settings in generate.call_args.args[1]] == [0, 0, None, None]
    assert all(done.logprobs for done in full)
    assert bare == [replace(done, logprobs=()) for done in full]


def check_nucleus(engine, policy, prompt):
    for top_p, top_k in (0.8, 0), (1.0, 20), (0.5, 20):
        decoding = replace(DECODING, top_p=top_p, top_k=top_k)
        done = sample(engine, prompt, decoding)
        assert gap(policy, prompt, done, decoding=decoding) < TOLERANCE
        assert gap(policy, prompt, done) > 0.1


def check_limit(engine, prompt):
    starts = [Start(0), Start(0, limit=2), Start(0, (40, 41), limit=3), Start(0, limit=99)]
    ((free, short, continued, roomy),) = engine.sample([Request(prompt, starts)], DECODING)
    assert (short.ids, short.cut_off) == (free.ids[:2], True)
    assert len(continued.ids) == 3 and roomy.ids == free.ids


@torch.no_grad()
def check_scores(engine, policy, model, prompts):
    greedy = [sample(engine, prompt, Decoding(10, greedy=True)) for prompt in prompts]
    if prompts[0].images:
        # Nothing of this one is cached, and it has the tokens of one that is.
        prompts = [*prompts, draw_view(prompts[0], 5).render()]
    responses = [(40,), (41, 42), tuple(range(40, 80)), *(done.ids for done in greedy)]
    asked = [Given(prompts[0], []), *(Given(prompt, responses) for prompt in prompts)]
    with mock.patch.object(vllm_engine, "PROMPTS_AT_A_TIME", 3):
        nothing, *scored = engine.score(iter(asked))
    assert nothing == [] and engine.score(asked[:1]) == [[]]
    for prompt, scores in zip(prompts, scored, strict=True):
        plain = plain_logprobs(model, policy, [Example(prompt, ids) for ids in responses])
        for ours, theirs in zip(scores, plain, strict=True):
            assert ours == pytest.approx(theirs.tolist(), abs=TOLERANCE)
    for number, done in enumerate(greedy):
        assert scored[number][3 + number] == pytest.approx(done.logprobs, abs=TOLERANCE)


def check_scores_at_full_length(engine, prompt):
    """Also that a group pays once for its prompt, and that its prompt gets no logits."""
    most = engine._llm.model_config.max_model_len
    ids = (40,) * (most - len(prompt.ids))
    assert len(engine.score([Given(prompt, [ids])])[0][0]) == len(ids)
    with pytest.raises(UserError, match=f"{most + 1} tokens cannot be scored"):
        engine.score([Given(prompt, [(*ids, 40)])])
    codec = engine._policy.codec
    long = codec.prompt(question(text="What colour is it? " * 40))
    (model,) = engine._llm.apply_model(lambda model: model)
    with (
        mock.patch.object(model, "compute_logits", wraps=model.compute_logits) as logits,
        mock.patch.object(vllm_engine, "read_scores", wraps=vllm_engine.read_scores) as read,
    ):
        engine.score([Given(long, [(40, 41, 42), (43, 44)])])
    assert sum(len(call.args[0]) for call in logits.call_args_list) == 5
    assert read.call_args.args[0].num_cached_tokens > len(long.ids) / 2


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def check_image_work(engine, clean):
    """A group's images are hashed once, by us, and processed once."""
    from vllm.multimodal.hasher import MultiModalHasher

    view, processor = draw_view(clean, 9).render(), engine._llm.renderer.get_mm_processor()
    with (
        spy(vllm_engine, "_image_id") as ours,
        mock.patch.object(MultiModalHasher, "hash_kwargs", side_effect=AssertionError),
        spy(type(processor.info.ctx), "call_hf_processor") as processed,
    ):
        engine.sample([Request(view, [Start(seed) for seed in range(4)])], DECODING)
    # Some families hand over a list of images, and some one at a time.
    given = [call.args[2].get("images", []) for call in processed.call_args_list]
    images = sum(len(one) if isinstance(one, list) else 1 for one in given)
    assert ours.call_count == images == len(view.images)


def check_gpu_options(engine, policy, config):
    """Nothing may cap the trainer's memory, as far as a CPU can follow that."""
    from vllm import EngineArgs
    from vllm.platforms import current_platform
    from vllm.v1.worker.gpu.sample.logit_bias import MAX_NUM_LOGIT_BIAS_TOKENS
    from vllm.v1.worker.utils import request_memory

    assert vllm_start.MOST_BANNED == MAX_NUM_LOGIT_BIAS_TOKENS
    options = engine_options(policy, config, 2, on_gpu=True)
    arguments = EngineArgs(model=engine._llm.model_config.model, **options)
    # Left at None, it would turn itself on where there is a GPU.
    assert arguments.enable_extensible_kv_cache is False
    with mock.patch.object(type(current_platform), "is_sleep_mode_available", lambda _: True):
        built = arguments.create_engine_config()
    assert built.model_config.enable_sleep_mode

    def card(free):
        return SimpleNamespace(free_memory=free, total_memory=100, device_="cuda:0")

    # The share is of the whole card, and must be free beside what the trainer holds.
    assert request_memory(card(free=50), built.cache_config) == 50
    with pytest.raises(ValueError, match="Free memory on device"):
        request_memory(card(free=49), built.cache_config)


def check_noisy_views(engine, policy, clean):
    views = [clean, *(draw_view(clean, seed).render() for seed in (0, 1))]
    for view in views:
        done = sample(engine, view)
        for other in views:
            assert (gap(policy, other, done) < 1e-5) == (other is view)
    # Sleep on a GPU empties the caches of processed images like this.
    engine._llm.reset_mm_cache()
    engine.sync()
    requests = [Request(view, [Start(0), Start(1)]) for view in reversed(views)]
    for request, group in zip(requests, engine.sample(requests, DECODING), strict=True):
        assert max(gap(policy, request.prompt, done) for done in group) < 1e-5


def check_sync(engine, policy, prompt):
    """New weights must reach a prompt whose prefix and image are cached, and all of them."""
    vision = policy.codec.family.vision_modules(policy.model)
    torch.manual_seed(0)
    for module in *vision, policy.model.get_decoder():
        sample(engine, prompt)
        with torch.no_grad():
            for weight in module.parameters():
                weight += 0.05 * torch.randn_like(weight)
        assert gap(policy, prompt, sample(engine, prompt)) > 10 * TOLERANCE
        engine.sleep()
        engine.wake()
        assert gap(policy, prompt, sample(engine, prompt)) < TOLERANCE

    weights = list(vllm_engine.plain_weights(policy))
    for altered, error in (
        ([*weights, ("nowhere.weight", torch.ones(1))], ValueError),
        (weights[1:], RuntimeError),
    ):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(error):
            patch.setattr(vllm_engine, "plain_weights", lambda _, given=altered: iter(given))
            engine.sync()


def check_ends(engine, policy, prompt):
    """The banned tokens and the ones that end a response are made the likeliest."""
    original = policy.head.weight.detach().clone()
    for ender in policy.codec.tokenizer.eos_token_id, *policy.codec.encode("</answer>"):
        with torch.no_grad():
            policy.head.weight.copy_(original)
            policy.head.weight[policy.banned_ids] *= 30
            policy.head.weight[ender] *= 30
        engine.sync()
        request = Request(prompt, [Start(seed) for seed in range(16)])
        (group,) = engine.sample([request], Decoding(40, temperature=2.0))
        assert not {token for done in group for token in done.ids} & set(policy.banned_ids)
        ended = [done for done in group if ender in done.ids]
        assert ended and all(done.ids.index(ender) == len(done.ids) - 1 for done in ended)
        assert not any(done.cut_off for done in ended)
        # Most of the probability is now on banned tokens, so it shows if they are counted.
        best, ids = sample(engine, prompt, Decoding(10, greedy=True)), tuple(range(40, 60))
        ((scores,),) = engine.score([Given(prompt, [ids])])
        assert gap(policy, prompt, best, decoding=Decoding(10)) < 10 * TOLERANCE
        given = SimpleNamespace(ids=ids, logprobs=scores)
        assert gap(policy, prompt, given, decoding=Decoding(20)) < 10 * TOLERANCE


def check_gap_rises_without_sync(source):
    """The first two steps are synced, with LoRA merged in, and the rest are not."""
    syncs, sync = [], vllm_engine.VllmSampler.sync
    vllm_engine.VllmSampler.sync = lambda engine: syncs.append(1) or len(syncs) > 2 or sync(engine)
    settings = "engine=vllm", "model.lora.rank=4", "train.steps=4", "train.lr=3e-2"
    run = run_here(Path("run"), *QUICK, f"model.name={source}", *settings, "train.eval_every=0")
    gaps = [line["sampler/logprob_gap"] for line in untimed(run)]
    print("gaps", gaps)
    assert max(gaps[:2]) < TOLERANCE and min(gaps[2:]) > 0.01
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def check_group_outlives_engine(source):
    """Under torchrun."""
    config = compose_config(["model=tiny", "engine=vllm", "parallel=zero2"])
    with joined_world():
        check_threads(policy_from(source), config)
        gc.collect()
        assert torch.distributed.is_initialized()


def check_threads(policy, config):
    """The CPU's worker is made to lower the threads as the GPU's does."""
    del os.environ["OMP_NUM_THREADS"]
    set_environment(in_group=True)
    from vllm.utils.torch_utils import set_torch_threads_for_runtime

    start, set_threads, seen = vllm_engine.start_llm, torch.set_num_threads, []

    def start_as_on_a_gpu(*arguments):
        llm = start(*arguments)
        with mock.patch.object(torch, "set_num_threads", set_threads):
            set_torch_threads_for_runtime()
        return llm

    set_threads(2)
    with mock.patch.object(vllm_engine, "start_llm", start_as_on_a_gpu):
        engine = vllm_engine.VllmSampler(policy, config, 1)
    assert torch.get_num_threads() == 2
    engine.wake()
    generate = engine._llm.generate

    def counting(*arguments, **options):
        seen.append(torch.get_num_threads())
        return generate(*arguments, **options)

    engine._llm.generate = counting
    sample(engine, policy.codec.prompt(question()))
    del engine._llm.generate
    assert (seen, torch.get_num_threads()) == ([1], 2)


def check_sleep(source):
    """On a GPU only."""
    policy = policy_from(source, "model.dtype=bfloat16")
    config = compose_config(["model=tiny", "engine=vllm", "model.dtype=bfloat16"])
    engine, prompt = vllm_engine.VllmSampler(policy, config, 1), policy.codec.prompt(question())
    for _ in range(2):
        engine.wake()
        assert gap(policy, prompt, sample(engine, prompt)) < 0.3
        free, total = torch.cuda.mem_get_info()
        engine.sleep()
        assert torch.cuda.mem_get_info()[0] - free > config.engine.gpu_share * total / 2


def check_beside_the_trainer(source):
    """On a GPU only: the trainer keeps its memory and its threads across a real sleep."""
    del os.environ["OMP_NUM_THREADS"]
    torch.set_num_threads(2)
    policy = policy_from(source)
    engine = vllm_engine.VllmSampler(policy, compose_config(["model=tiny", "engine=vllm"]), 1)
    assert torch.get_num_threads() == 2
    total, clean = torch.cuda.mem_get_info()[1], policy.codec.prompt(question())
    views = [clean, *(draw_view(clean, seed).render() for seed in (0, 1))]
    for _ in range(2):
        held = torch.empty(int(0.7 * total), dtype=torch.uint8, device="cuda")
        del held
        engine.wake()
        for view in views:
            done = sample(engine, view)
            assert min(views, key=lambda other: gap(policy, other, done)) is view
            assert gap(policy, view, done) < 0.02
        engine.sleep()
        with torch.no_grad():
            for weight in policy.parameters():
                weight += 0.05 * torch.randn_like(weight)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
