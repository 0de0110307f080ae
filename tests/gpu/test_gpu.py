"""What only a GPU can show. `make test-gpu` runs these, and `make test` skips them."""

import json
import sys

import pytest
import torch
from torch._dynamo.utils import counters
from torch.nn.attention import SDPBackend, sdpa_kernel

from common.models.attention import PackLayout, TreeLayout
from common.models.flash import has_flash
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.training.backend import SingleBackend
from tests.common.sampling import vllm_checks
from tests.common.training import recording
from tests.families import save_family
from tests.helpers import (
    QUICK,
    assert_gradients_match,
    gradients,
    policy_from,
    question,
    run_here,
    untimed,
)
from tests.processes import RUN, free_port, run_to_end, torchrun

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="needs `make test-gpu` on a GPU"
)


def test_bfloat16_follows_float32_and_small_updates_survive(warm_tiny, tmp_path):
    half, full = policy_from(warm_tiny, "model.dtype=bfloat16"), policy_from(warm_tiny)
    trees = [Tree(full.codec.prompt(question()), [full.codec.encode("<think>I count 2"), (5,)])]
    torch.testing.assert_close(half(trees, Decoding(9)), full(trees, Decoding(9)), atol=0.2, rtol=0)
    run = run_here(
        tmp_path, *QUICK, f"model.name={warm_tiny}", "model.dtype=bfloat16", "train.lr=1e-6"
    )
    assert max(line["sampler/logprob_gap"] for line in untimed(run)) < 0.05
    assert (policy_from(run / "final").head.weight != full.head.weight).float().mean() > 0.5


def attend(trunk, branches, dtype, window=None, spans=()):
    random = torch.Generator("cuda").manual_seed(0)
    qkv = [
        (torch.randn(2 * (trunk + sum(branches)), heads, 64, device="cuda", generator=random) / 2)
        .to(dtype)
        .requires_grad_()
        for heads in (2, 1, 1)
    ]
    tree = TreeLayout(trunk, branches, torch.device("cuda"), spans)
    result = PackLayout([tree, tree]).attend(0, *qkv, window)
    result.square().sum().backward()
    return [tensor.float() for tensor in (result, *(one.grad for one in qkv))]


def test_flash_attention_is_right_and_builds_no_mask_over_the_group():
    assert has_flash(torch.device("cuda"), torch.bfloat16)
    with sdpa_kernel(SDPBackend.MATH):
        expected = attend(100, [7, 60, 1], torch.float32)
    found = attend(100, [7, 60, 1], torch.bfloat16)
    torch.testing.assert_close(found, expected, atol=0.1, rtol=0.05)
    torch.cuda.reset_peak_memory_stats()
    attend(1024, [3000] * 16, torch.bfloat16)
    dense_mask_bytes = (1024 + 16 * 3000) ** 2
    assert torch.cuda.max_memory_allocated() < dense_mask_bytes / 4


@pytest.mark.parametrize("window", [None, 16, 80, 1024])
def test_flash_attention_follows_windows_and_spans(window):
    spans = range(3, 40), range(45, 90)
    with sdpa_kernel(SDPBackend.MATH):
        expected = attend(100, [7, 60, 1], torch.float32, window, spans)
    found = attend(100, [7, 60, 1], torch.bfloat16, window, spans)
    torch.testing.assert_close(found, expected, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen3_vl", "gemma3", "qwen3_5"])
def test_both_paths_agree_in_bfloat16(tmp_path, family):
    """Run it with and without flash-linear-attention, whose kernels Qwen3.5 then uses."""
    source = save_family(family, tmp_path)
    shared, general = (
        learn(policy_from(source, "model.dtype=bfloat16", f"model.path={path}"), [20, 1, 45])
        for path in ("shared", "general")
    )
    ours, theirs = (torch.cat([of[name].flatten() for name in shared]) for of in (shared, general))
    assert (ours - theirs).norm() < 0.1 * theirs.norm()


def learn(policy, lengths):
    prompt = policy.codec.prompt(question(sizes=[(28 * len(lengths), 56)]))
    policy([Tree(prompt, [(5, 6) * n for n in lengths])], Decoding(99)).sum().backward()
    return gradients(policy)


def test_fused_kernels_give_the_plain_gradients_and_compile_once(warm_tiny):
    fused, plain = (policy_from(warm_tiny, f"model.fused_kernels={on}") for on in (True, False))
    assert_gradients_match(learn(fused, [3, 9]), learn(plain, [3, 9]), 1e-3)
    compiled = counters["stats"]["unique_graphs"]
    learn(fused, [20, 1, 7])
    assert 0 < compiled == counters["stats"]["unique_graphs"]


def test_a_pass_never_waits_for_the_gpu(warm_tiny):
    policy = policy_from(warm_tiny, "model.dtype=bfloat16", "model.gradient_checkpointing=true")
    SingleBackend(policy, max_grad_norm=1)
    learn(policy, [3, 9])
    torch.cuda.set_sync_debug_mode("error")
    try:
        learn(policy, [20, 1, 7])
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("stage", ["zero2", "zero3"])
def test_nccl_workers_reach_the_gradients_of_one_process(warm_tiny, tmp_path, stage):
    settings = [*QUICK, f"model.name={warm_tiny}", "algorithm.kl.coef=0.1", "train.steps=1"]
    recording.record_all({"one": settings}, tmp_path)
    plan = json.dumps({"many": [*settings, f"parallel={stage}"]})
    launcher = torchrun(min(2, torch.cuda.device_count()), free_port())
    run_to_end(tmp_path, *launcher, recording.__file__, plan, tmp_path)
    one, many = (torch.load(tmp_path / name / "recorded.pt") for name in ("one", "many"))
    assert many["norms"] == pytest.approx(one["norms"], rel=1e-3)
    assert_gradients_match(many["gradients"][0], one["gradients"][0], 1e-3)


def test_vllm_frees_its_memory_asleep_and_wakes_with_the_trainers_weights(warm_tiny, tmp_path):
    run_to_end(tmp_path, sys.executable, vllm_checks.__file__, "check_sleep", warm_tiny)


def test_vllm_beside_zero3_in_bfloat16(warm_tiny, tmp_path):
    settings = "engine=vllm", "parallel=zero3", "model.dtype=bfloat16", "output_dir=run"
    run_to_end(tmp_path, *RUN, *QUICK, f"model.name={warm_tiny}", *settings)
    assert max(line["sampler/logprob_gap"] for line in untimed(tmp_path / "run")) < 0.1
