"""What a GPU runs, on a CPU: one attention call for a layer, and kernels that really compile."""

import threading
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.utils import counters
from transformers.models.idefics3 import Idefics3VisionConfig
from transformers.models.idefics3.modeling_idefics3 import Idefics3VisionEmbeddings

from common.models import kernels
from common.models.fusing import FusedMLP, FusedNorm
from common.models.idefics3 import _patch_places
from common.models.packing import Tree
from common.models.probing import IMAGE_SIZES
from common.models.prompt import Decoding
from common.models.qwen2_5_vl import Qwen25VL
from tests.common.models.test_policy import (
    DECODING,
    TEXTS,
    TINY_QUESTIONS,
    assert_packed_matches,
    examples_for,
    reference,
)
from tests.flash_on_cpu import flash_on_cpu
from tests.helpers import QUICK, policy_from, question, run_here

FUSED = "model.fused_kernels=true"


@pytest.fixture(scope="module")
def expected(tiny_folder):
    return reference(tiny_folder, TINY_QUESTIONS, TEXTS)


@pytest.mark.parametrize("budget", [1, 330, 10_000])
def test_one_call_gives_the_gradients_of_a_padded_batch(tiny_folder, expected, budget):
    policy = policy_from(tiny_folder)
    with flash_on_cpu() as calls:
        assert_packed_matches(expected, policy, examples_for(policy, TINY_QUESTIONS, TEXTS), budget)
    assert calls


def test_a_layer_attends_once_and_to_no_padding(tiny):
    prompts = [tiny.codec.prompt(question(sizes=[size])) for size in ((280, 140), (56, 56))]
    with flash_on_cpu() as calls:
        tiny([Tree(prompt, [(5,), (5,) * 30]) for prompt in prompts], DECODING)
    tokens = sum(len(prompt.ids) - 1 + 31 for prompt in prompts)
    assert calls == [20 * 10 + 4 * 4, tokens, tokens]


def test_the_towers_windows_are_those_of_transformers(tiny):
    tiny.model.model.visual.fullatt_block_indexes = []
    images = tiny.codec.prompt(question(sizes=[(280, 140), (56, 168)])).images
    inputs = tiny.codec.family.processor.image_processor(list(images), return_tensors="pt")
    plain = tiny.model.get_image_features(**inputs).pooler_output
    with flash_on_cpu():
        torch.testing.assert_close(tiny.codec.family.encode(tiny.model, images), list(plain))


@pytest.mark.slow
def test_compiled_kernels_give_the_same_gradients_and_serve_every_length(tiny_folder, expected):
    def compare(budget, chunk):
        settings = FUSED, "model.gradient_checkpointing=true", f"model.head_chunk_tokens={chunk}"
        policy = policy_from(tiny_folder, *settings)
        assert {FusedNorm, FusedMLP} < {type(module) for module in policy.modules()}
        with flash_on_cpu():
            examples = examples_for(policy, TINY_QUESTIONS, TEXTS)
            assert_packed_matches(expected, policy, examples, budget)
        return counters["stats"]["unique_graphs"]

    before = counters["stats"]["unique_graphs"]
    # Each pass of the norms and MLPs of two widths, of the tower's rotary and of the head.
    assert compare(10_000, 64) == before + 12
    assert compare(1, 1) == compare(115, 7) == before + 12
    # As the sampler calls it.
    with torch.autocast("cpu", enabled=False, cache_enabled=True):
        kernels.rms_norm(torch.ones(5, 64), torch.ones(64), 1e-5)
    assert counters["stats"]["unique_graphs"] == before + 12


@pytest.mark.slow
def test_the_fused_head_bars_what_the_plain_one_does(tiny):
    stop, head = tiny.codec.tokenizer.eos_token_id, tiny.head
    hidden = torch.randn(4, 64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    decoding = Decoding(9, min_new_tokens=2, temperature=DECODING.temperature)
    results = []
    for head.is_fused in False, True:
        logprobs = head(hidden, torch.arange(4), torch.tensor([7, 8, stop, 9]), decoding)
        results.append([logprobs, *torch.autograd.grad(logprobs.sum(), [hidden, head.weight])])
        barred = torch.tensor([stop, tiny.banned_ids[0]])
        assert head(hidden[:2], torch.tensor([1, 2]), barred, decoding).isneginf().all()
    torch.testing.assert_close(*results)


@pytest.mark.slow
def test_bfloat16_kernels_round_no_worse_than_transformers_own(tiny):
    norm, random = tiny.model.get_decoder().norm, torch.Generator().manual_seed(0)
    torch.nn.init.normal_(norm.weight, generator=random)
    rows, upstream = (10 * torch.randn(2, 300, 64, generator=random)).bfloat16()
    weight = norm.weight.detach().bfloat16()

    def results(compute, dtype):
        inputs = [one.to(dtype).requires_grad_() for one in (rows.clone(), weight.clone())]
        output = compute(*inputs)
        return [one.float() for one in (output, *torch.autograd.grad(output, inputs, upstream))]

    def plain(rows, weight):
        return torch.func.functional_call(norm, {"weight": weight}, rows)

    def fused(rows, weight):
        return kernels.rms_norm(rows, weight, norm.variance_epsilon)

    exact = results(plain, torch.float32)
    half = results(plain, torch.bfloat16), results(fused, torch.bfloat16)
    for truth, theirs, ours in zip(exact, *half, strict=True):
        assert 0 < (ours - truth).norm() <= 1.05 * (theirs - truth).norm()


@pytest.mark.parametrize("side", [26, 27, 32])
def test_idefics3_places_its_patches_as_transformers_does(side):
    config = Idefics3VisionConfig(hidden_size=1, image_size=side, patch_size=1)
    embeddings, places = Idefics3VisionEmbeddings(config), []
    embeddings.position_embedding.register_forward_pre_hook(lambda _, ids: places.extend(ids))
    embeddings(torch.zeros(1, 3, side, side), torch.ones(1, side, side, dtype=torch.bool))
    assert _patch_places(side).tolist() == places[0][0].tolist()


@pytest.mark.parametrize("has_gpu", [False, True])
def test_a_step_processes_each_image_once_and_for_a_gpu_in_the_background(
    warm_tiny, tmp_path, monkeypatch, has_gpu
):
    monkeypatch.setattr("common.models.pixels.cuda", SimpleNamespace(is_available=lambda: has_gpu))
    threads, process = [], Qwen25VL.process

    def note(family, image):
        threads.append(threading.current_thread())
        return process(family, image)

    monkeypatch.setattr(Qwen25VL, "process", note)
    settings = "algorithm=grpo reward=outcome train.eval_every=0 train.micro_batch_tokens=1"
    run_here(tmp_path, *QUICK, f"model.name={warm_tiny}", *settings.split())
    del threads[: len(IMAGE_SIZES)]  # The probe's.
    assert [thread is not threading.main_thread() for thread in threads] == [has_gpu] * 2 * 3


def test_processed_pixels_go_with_their_image(tiny):
    pixels, prompt = tiny.codec.family.pixels, tiny.codec.prompt(question())
    pixels.prefetch(prompt.images)
    assert pixels(prompt.images[0]) is pixels(prompt.images[0])
    del prompt
    assert not pixels._kept
