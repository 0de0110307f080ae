"""bfloat16 weights with float32 masters, in one process. test_zero.py has the same under ZeRO."""

import json

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForImageTextToText

from common.assembly import training as assembly
from common.config.load import compose_config
from common.models.loading import load_codec, open_policy
from common.models.lora import adapters_off, add_lora
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.training.backend import SingleBackend
from common.training.batching import Example
from common.training.learner import Learner
from common.training.loop import Loop
from tests.helpers import QUICK, policy_from, question, run_here, untimed

HALF = "model.dtype=bfloat16"
VARIED = "+reward.custom.ids=tests.variety:reward_by_ids"


def dtypes(weights):
    return {weight.dtype for weight in weights}


@pytest.fixture
def train(tmp_path, warm_tiny):
    settings = f"model.name={warm_tiny}", HALF, VARIED, "reward=outcome", "rollout.max_new_tokens=6"
    return lambda *overrides, name="run": run_here(tmp_path / name, *QUICK, *settings, *overrides)


@pytest.mark.parametrize(
    ("settings", "loads"), [("model.lora.rank=2", 1), ("model.freeze_vision=true", 2)]
)
def test_only_masters_are_float32_and_lora_is_its_own_reference(
    train, monkeypatch, settings, loads
):
    policies, loops, load, run = [], [], assembly.load_policy, Loop.run
    monkeypatch.setattr(
        assembly, "load_policy", lambda *args: policies.append(load(*args)) or policies[-1]
    )
    monkeypatch.setattr(Loop, "run", lambda loop: loops.append(loop) or run(loop))
    first, second = untimed(train(settings, "algorithm=grpo", "train.lr=1e-2"))
    assert first["kl"] == 0 < second["kl"] and len(policies) == loads
    assert dtypes(w for policy in policies for w in policy.parameters()) == {torch.bfloat16}
    assert torch.bfloat16 not in dtypes(policies[0].buffers())
    masters = loops[0].backend.masters
    trained = [weight for weight in policies[0].parameters() if weight.requires_grad]
    assert dtypes(masters) == {torch.float32}
    assert all(torch.equal(w, m.bfloat16()) for w, m in zip(trained, masters, strict=True))


def test_a_policy_with_its_adapters_off_is_its_base_and_gets_them_back(tiny):
    trees, decoding = [Tree(tiny.codec.prompt(question()), [(5, 6)])], Decoding(9)
    base = tiny(trees, decoding)
    add_lora(tiny, compose_config(["model.lora.rank=2", "model.lora.alpha=6"]).model.lora, 0)
    for weight in SingleBackend(tiny, 1).masters:
        torch.nn.init.constant_(weight, 0.05)
    adapted = tiny(trees, decoding)
    with adapters_off(tiny):
        assert torch.equal(tiny(trees, decoding), base)
    assert torch.equal(tiny(trees, decoding), adapted) and not torch.allclose(adapted, base)


class Casts(TorchDispatchMode):
    """Counts the times that a float32 tensor of one shape becomes a bfloat16 one."""

    def __init__(self, shape):
        super().__init__()
        self.shape, self.count = shape, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if "copy" in function.__name__ and result.shape == self.shape:
            self.count += (args[-1].dtype, result.dtype) == (torch.float32, torch.bfloat16)
        return result


def test_an_update_casts_once_and_sums_its_micro_batches_in_float32(tiny_folder):
    policy = policy_from(tiny_folder, HALF, "model.head_chunk_tokens=1")
    backend, prompt = SingleBackend(policy, 1e9), policy.codec.prompt(question(sizes=[]))
    learner = Learner(backend, Decoding(9), micro_batch_tokens=1)
    master = backend.masters[-2]

    def learn(scale):
        learner.accumulate([Example(prompt, (5, 6))], lambda _, logprobs: scale * logprobs, 1)
        return master.grad.clone()

    # The head and the embeddings have this shape.
    with Casts(policy.head.weight.shape) as casts:
        alone, summed = learn(1), learn(2**-10)
        learner.step(1e-3)
    assert casts.count == 2 and alone.abs().max() > 0
    torch.testing.assert_close(summed, alone * (1 + 2**-10), rtol=1e-6, atol=0)


def test_a_bfloat16_run_resumes_to_the_bit(train):
    settings = "train.save_every=1", "train.lr=1e-5", "train.eval_every=0"
    run = train(*settings)
    metrics, weights = untimed(run), load_file(run / "final" / "model.safetensors")
    (run / "summary.json").unlink()
    (run / "checkpoints" / "step_000002" / "checkpoint.json").unlink()
    assert untimed(train(*settings)) == metrics
    resumed = load_file(run / "final" / "model.safetensors")
    torch.testing.assert_close(resumed, weights, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_exports_load_in_the_type_that_was_asked_for(train, dtype):
    run = train(f"train.export_dtype={dtype}", "train.steps=1")
    exact = load_file(run / "checkpoints" / "step_000001" / "model.safetensors")
    assert dtypes(exact.values()) == {torch.float32}
    rounded = {name: weight.to(getattr(torch, dtype)) for name, weight in exact.items()}
    final = load_file(run / "final" / "model.safetensors")
    torch.testing.assert_close(final, rounded, rtol=0, atol=0)
    for name in "final", "best":
        model = AutoModelForImageTextToText.from_pretrained(run / name)
        assert dtypes(model.parameters()) == {getattr(torch, dtype)}


def test_a_warm_start_before_lora_has_float32_masters_too(train, warm_tiny):
    warm = "train.warm_start.steps=1", "train.warm_start.lr=1e-6"
    run = train("model.lora.rank=2", *warm, "train.steps=0", "train.eval_every=0")
    before, after = (load_file(f / "model.safetensors") for f in (warm_tiny, run / "start"))
    assert 0 < (after["lm_head.weight"] - before["lm_head.weight"]).abs().max() < 1e-5


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16])
def test_weights_stay_in_their_file_until_they_are_placed(tiny_folder, tmp_path, stored):
    """Whatever the config says of their type."""
    for file in tiny_folder.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    settings = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(settings | {"dtype": "float16"}))
    file, weights = tmp_path / "model.safetensors", load_file(tiny_folder / "model.safetensors")
    save_file({name: weight.to(stored) for name, weight in weights.items()}, file)
    config = compose_config(["model=tiny", HALF])
    codec = load_codec(str(tmp_path), config.model, config.prompt)
    policy = open_policy(str(tmp_path), codec, config.model)
    mapped = [
        range(*(int(end, 16) for end in region.addr.split("-")))
        for region in psutil.Process().memory_maps(grouped=False)
        if region.path == str(file)
    ]
    assert dtypes(policy.parameters()) == {stored}
    assert all(any(w.data_ptr() in pages for pages in mapped) for w in policy.parameters())
