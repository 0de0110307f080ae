"""Checks on real vLLM. Each runs in a process of its own, since vLLM changes global state."""

import gc
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from common.config.load import compose_config
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.parallel.world import joined_world
from common.sampling import vllm_engine
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from scs.perturbation import draw_view
from tests.families import INTERNVL_PIXELS
from tests.helpers import QUICK, policy_from, question, run_here, untimed

DECODING = Decoding(max_new_tokens=10, min_new_tokens=6, temperature=0.7)
TOLERANCE = 1e-4


def sample(engine, prompt, decoding=DECODING, prefix=(), seed=0):
    return engine.sample([Request(prompt, [Start(seed, prefix)])], decoding)[0][0]


@torch.no_grad()
def gap(policy, prompt, done, prefix=()):
    ours = policy([Tree(prompt, [prefix + done.ids])], DECODING)[len(prefix) :]
    return (ours.cpu() - torch.tensor(done.logprobs)).abs().max().item()


def check_engine(source):
    settings = [f"model.max_pixels={INTERNVL_PIXELS}"]
    policy = policy_from(source, *settings)
    config = compose_config(["model=tiny", "engine=vllm", *settings])
    engine = vllm_engine.VllmSampler(policy, config, max_images=2)
    engine.wake()
    sizes = [[(112, 56)], [], [(56, 56), (112, 112)]]
    prompts = [policy.codec.prompt(question(sizes=of_one)) for of_one in sizes]

    # T3, T7: the engine itself raises if vLLM's prompt ids are not the trainer's.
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

    if prompt.images:
        check_noisy_views(engine, policy, prompt)
        with pytest.raises(RuntimeError, match="other tokens than the trainer's"):
            sample(engine, replace(prompt, ids=prompt.ids[1:]))
    check_sync(engine, policy, prompt)
    check_ends(engine, policy, prompt)


def check_noisy_views(engine, policy, clean):
    """T13."""
    views = [clean, *(draw_view(clean, seed).render() for seed in (0, 1))]
    for view in views:
        done = sample(engine, view)
        for other in views:
            assert (gap(policy, other, done) < 1e-5) == (other is view)


def check_sync(engine, policy, prompt):
    """T9, on a prompt whose prefix and image are cached, and T10."""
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
    """T2 and T17: the banned tokens and the ones that end a response are made the likeliest."""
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


def check_gap_rises_without_sync(source):
    """The first two steps are synced, with LoRA merged in, and the rest are not."""
    syncs, sync = [], vllm_engine.VllmSampler.sync
    vllm_engine.VllmSampler.sync = lambda engine: syncs.append(1) or len(syncs) > 2 or sync(engine)
    settings = "engine=vllm", "model.lora.rank=4", "train.steps=4", "train.lr=3e-2"
    run = run_here(Path("run"), *QUICK, f"model.name={source}", *settings, "train.eval_every=0")
    gaps = [line["sampler/logprob_gap"] for line in untimed(run)]
    print("gaps", gaps)
    assert max(gaps[:2]) < TOLERANCE and min(gaps[2:]) > 0.01


def check_group_outlives_engine(source):
    """Under torchrun."""
    config = compose_config(["model=tiny", "engine=vllm", "parallel=zero2"])
    with joined_world():
        vllm_engine.VllmSampler(policy_from(source), config, 1).wake()
        gc.collect()
        assert torch.distributed.is_initialized()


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


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
