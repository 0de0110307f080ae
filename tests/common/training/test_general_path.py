"""Training on the general path: against the shared one, on ZeRO workers, resumed, and with vLLM."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests.common.training import recording
from tests.helpers import QUICK, assert_gradients_match, run_here, untimed
from tests.other_models import save_other
from tests.processes import FORK, FORKED_RUN, run_to_end

pytestmark = pytest.mark.slow

JOB = (
    *QUICK,
    *("+reward.custom.ids=tests.variety:reward_by_ids", "rollout.max_new_tokens=8"),
    *("train.lr=1e-4", "train.eval_every=0", "train.save_every=0", "train.max_grad_norm=1000"),
)
# By name, `recording` takes the images from all questions of "one_image" but one.
SCENARIOS = {
    "one_image": ("mistral3", "dataset.limit=2 train.micro_batch_tokens=1"),
    "one_question": (
        "llava_onevision",
        "rollout.questions=1 rollout.samples=3 train.micro_batch_tokens=1",
    ),
    "adapters": ("glm4v", "model.lora.rank=4 algorithm.kl.coef=0.1 model.freeze_vision=true"),
    "experts": ("qwen3_moe", "model.gradient_checkpointing=true algorithm.kl.coef=0.1"),
    "head_bias": ("phi", ""),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, deepspeed_installed):
    root = tmp_path_factory.mktemp("general")
    models = {model: save_other(model, root / model) for model, _ in SCENARIOS.values()}
    for backend in "single", "zero2", "zero3":
        plan = {
            name: [
                *JOB,
                "reward=outcome",
                f"model.name={models[model]}",
                f"parallel={backend}",
                *more.split(),
            ]
            for name, (model, more) in SCENARIOS.items()
        }
        if backend == "single":
            recording.record_all(plan, root / backend)
        else:
            run_to_end(root, FORK, recording.__file__, json.dumps(plan), root / backend)
    return root


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("stage", ["zero2", "zero3"])
def test_two_workers_reach_the_gradients_of_one(runs, stage, name):
    one, two = (torch.load(runs / backend / name / "recorded.pt") for backend in ("single", stage))
    assert two["norms"] == pytest.approx(one["norms"], rel=1e-5) and len(one["norms"]) == 2
    for ours, reference in zip(two["gradients"], one["gradients"], strict=True):
        assert_gradients_match(ours, reference, 1e-5)


def test_both_paths_sample_the_same_and_learn_the_same(tmp_path, warm_tiny):
    job = *QUICK, f"model.name={warm_tiny}", "reward=scs", "train.steps=1", "train.eval_every=0"
    for path in "shared", "general":
        recording.record_all({path: [*job, f"model.path={path}"]}, tmp_path)
    shared, general = tmp_path / "shared", tmp_path / "general"
    file = "rollouts/step_000001.jsonl"
    assert (shared / file).read_text() == (general / file).read_text()
    gradients = (torch.load(run / "recorded.pt")["gradients"][0] for run in (shared, general))
    assert_gradients_match(*gradients, 1e-5)


def test_a_resumed_run_ends_on_the_same_bits(tmp_path):
    model = save_other("glm4v", tmp_path / "model")
    job = *JOB, f"model.name={model}", "algorithm=grpo", "train.steps=4", "train.save_every=2"
    whole = run_here(tmp_path / "whole", *job)
    cut = shutil.copytree(whole, tmp_path / "cut")
    (cut / "summary.json").unlink()
    for name in "final", "checkpoints/step_000004":
        shutil.rmtree(cut / name)
    assert "Resuming from" in run_to_end(tmp_path, *FORKED_RUN, *job, "output_dir=cut")
    assert untimed(cut) == untimed(whole) and all(line["grad_norm"] for line in untimed(cut))
    ours, theirs = (load_file(run / "final" / "model.safetensors") for run in (cut, whole))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


# The one has other names in its files than in memory, and vLLM repacks the other's weights.
@pytest.mark.parametrize("name", ["llava_onevision", "qwen3_moe"])
def test_vllm_follows_the_trainer(tmp_path, vllm_installed, name):
    model = save_other(name, tmp_path / "model")
    settings = f"model.name={model}", "engine=vllm", "train.lr=1e-2", "output_dir=run"
    run_to_end(tmp_path, *FORKED_RUN, *JOB, *settings)
    first, second = untimed(tmp_path / "run")
    assert first["grad_norm"] > 0.1
    assert max(first["sampler/logprob_gap"], second["sampler/logprob_gap"]) < 1e-4
