"""Real DeepSpeed on two workers, against one process."""

import json
import math

import pytest
import torch
from safetensors.torch import load_file

from common.config.load import compose_config
from common.models.stand_in import read_architecture
from common.planning.holdings import holdings
from common.planning.rehearsal import Rehearsal
from common.training.batching import Example
from tests.common.training import recording
from tests.families import INTERNVL_PIXELS, save_family
from tests.helpers import (
    QUICK,
    assert_gradients_match,
    plain_logprobs,
    plain_model,
    policy_from,
    read_jsonl,
)
from tests.processes import FORK, run_to_end

pytestmark = pytest.mark.usefixtures("deepspeed_installed")

# With equal rewards, a KL's gradient would be a difference of near-equal numbers: mostly rounding.
VARIED = "+reward.custom.ids=tests.variety:reward_by_ids"
NO_TAGS = f"reward=outcome {VARIED} rollout.max_new_tokens=9"
SCORING = (
    "+reward.terms.again._target_=tests.common.training.recording.Rescoring +reward.alpha.again=1"
)
SCENARIOS = {
    "odd_questions": "",
    "one_image": "dataset.limit=2 train.micro_batch_tokens=1",
    "one_question": f"rollout.questions=1 rollout.samples=3 train.micro_batch_tokens=1 {SCORING}",
    "same_prompt": "dataset.limit=2",
    "kl": f"{VARIED} algorithm=reinforce_pp algorithm.kl.coef=0.5",
    "several_updates": f"{VARIED} algorithm.kl.coef=0.1 algorithm.kl.estimator=k3 "
    "train.batch_size=4",
    "nothing_to_learn": "reward=outcome reward.alpha.format=0 reward.alpha.accuracy=0 "
    "+reward.custom.ids=tests.common.training.recording:flat_in_step_two",
    "lora": f"model.lora.rank=4 algorithm.kl.coef=0.1 {SCORING}",
    "frozen_tower": "model.freeze_vision=true model.gradient_checkpointing=true",
    "checkpointing": f"model.gradient_checkpointing=true train.max_grad_norm=0.1 {SCORING}",
    "offload": "",
    "onednn": "",
    "not_finite": "",
    "sft": "algorithm=sft",
    "internvl": f"{NO_TAGS} model.max_pixels={INTERNVL_PIXELS}",
    "llama": NO_TAGS,
    "bfloat16": "model.dtype=bfloat16 train.lr=1e-6 model.gradient_checkpointing=true",
    "bfloat16_sft": "model.dtype=bfloat16 algorithm=sft train.steps=1 train.eval_every=0",
    "bfloat16_lora": "model.dtype=bfloat16 model.lora.rank=4 algorithm.kl.coef=0.1 train.steps=2 "
    "train.lr=1e-2 train.eval_every=0",
}
# Validation samples as a step does, and changes no gradient.
VALIDATED = ("odd_questions", "lora", "frozen_tower", "bfloat16")
EXACT = [name for name in SCENARIOS if "bfloat16" not in name]
STAGES = ["zero2", "zero3"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, warm_tiny):
    root = tmp_path_factory.mktemp("zero")
    models = {name: save_family(name, root / name) for name in ("internvl", "llama")}
    for backend in "single", *STAGES:
        plan = {
            name: [
                *QUICK,
                *(
                    "train.steps=3",
                    "train.lr=1e-4",
                    "train.max_grad_norm=1000",
                    "train.save_every=0",
                ),
                f"train.eval_every={10 * (name in VALIDATED)}",
                f"model.name={models.get(name, warm_tiny)}",
                f"parallel={backend}",
                f"parallel.offload_optimizer={name == 'offload' and backend != 'single'}",
                *overrides.split(),
            ]
            for name, overrides in SCENARIOS.items()
        }
        if backend == "single":
            recording.record_all(plan, root / backend)
        else:
            run_to_end(root, FORK, recording.__file__, json.dumps(plan), root / backend)
    return root


def recorded(runs, backend, name):
    return torch.load(runs / backend / name / "recorded.pt")


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("stage", STAGES)
def test_two_workers_reach_the_gradients_of_one(runs, stage, name):
    one, two = recorded(runs, "single", name), recorded(runs, stage, name)
    assert two["norms"] == pytest.approx(one["norms"], rel=1e-5, nan_ok=True)
    norms = [norm for norm in one["norms"] if not math.isnan(norm)]
    assert sum(norm > 0 for norm in norms) >= 2
    for ours, reference, norm in zip(two["gradients"], one["gradients"], norms, strict=True):
        if norm:
            assert_gradients_match(ours, reference, 1e-5)


@pytest.mark.parametrize("stage", STAGES)
def test_the_scenarios_are_as_uneven_as_they_claim(runs, stage):
    def pairs(name):
        return set(map(frozenset, zip(*recorded(runs, stage, name)["passes"], strict=True)))

    assert {"image", "text"} in pairs("one_image")
    assert {"image", "filler"} in pairs("one_question")
    assert {"filler"} in pairs("nothing_to_learn")
    assert [math.isnan(n) for n in recorded(runs, stage, "not_finite")["norms"]] == [0, 1, 0]
    assert read_jsonl(runs / stage / "kl" / "metrics.jsonl")[-1]["kl"] != 0
    assert recorded(runs, stage, "onednn")["onednn"] > 10
    assert recorded(runs, "single", "onednn")["onednn"] == 0


@pytest.mark.parametrize("name", ["one_question", "lora", "checkpointing"])
@pytest.mark.parametrize("stage", STAGES)
def test_a_users_term_scores_unequal_shares_with_the_steps_weights(runs, stage, name):
    """The workers have one question and none, or two and one."""
    gaps = [line["score_gap"] for line in read_jsonl(runs / stage / name / "metrics.jsonl")]
    assert len(gaps) == 3 and max(gaps) < 1e-4


def test_workers_sample_one_prompt_differently_and_every_run_alike(runs):
    def responses(backend):
        rows = read_jsonl(runs / backend / "same_prompt" / "rollouts" / "step_000001.jsonl")
        assert len({(row["question"], *row["options"]) for row in rows}) == 1
        return [row["response"] for row in rows]

    assert responses("zero2")[:4] != responses("zero2")[4:]
    assert responses("zero2") == responses("zero3") == responses("single")


@pytest.mark.parametrize("name", ["odd_questions", "lora", "internvl", "llama"])
@pytest.mark.parametrize("backend", ["single", *STAGES])
def test_final_loads_in_plain_transformers_as_the_trainer_was(runs, backend, name):
    final = runs / backend / name / "final"
    policy = policy_from(
        final, f"model.max_pixels={INTERNVL_PIXELS if name == 'internvl' else 7056}"
    )
    example = Example(policy.codec.prompt(recording.PROBE[0]), recording.PROBE[1])
    (plain,) = plain_logprobs(plain_model(final), policy, [example])
    torch.testing.assert_close(plain, recorded(runs, backend, name)["probe"], atol=1e-5, rtol=0)


def test_a_hundred_sharded_syncs_leave_the_base_as_it_was(runs, warm_tiny):
    base, merged = plain_model(warm_tiny), plain_model(runs / "zero3" / "lora" / "final")
    frozen = recorded(runs, "zero3", "lora")["frozen"]
    assert len(frozen) == len(list(base.parameters()))
    for name, weight in frozen.items():
        plain_name = name.replace(".base_layer", "")
        assert torch.equal(weight, base.get_parameter(plain_name))
        is_adapted = name.endswith(".base_layer.weight")
        assert torch.equal(weight, merged.get_parameter(plain_name)) != is_adapted


def test_only_zero3_holds_no_whole_weights(runs):
    held = [recorded(runs, backend, "odd_questions")["held"] for backend in ("single", *STAGES)]
    assert held[0] == held[1] > 10 * held[2]


@pytest.mark.parametrize("backend", ["single", *STAGES])
def test_updates_of_1e_6_survive_in_bfloat16(runs, warm_tiny, backend):
    before, after = (
        load_file(folder / "model.safetensors")["lm_head.weight"]
        for folder in (warm_tiny, runs / backend / "bfloat16" / "final")
    )
    assert after.dtype == torch.float32 and 0 < (after - before).abs().max() < 1e-5
    assert (after != before).float().mean() > 0.5
    gaps = [
        line["sampler/logprob_gap"]
        for line in read_jsonl(runs / backend / "bfloat16" / "metrics.jsonl")
    ]
    assert 1e-5 < max(gaps) < 0.05


@pytest.mark.parametrize("stage", STAGES)
def test_bfloat16_workers_are_as_near_to_float32_as_one_process(runs, stage):
    def gradient(backend, name):
        first = recorded(runs, backend, name)["gradients"][0]
        return torch.cat([part.flatten() for part in first.values()])

    exact = gradient("single", "sft")
    one, two = ((gradient(b, "bfloat16_sft") - exact).norm() for b in ("single", stage))
    assert two < 2 * one < 0.2 * exact.norm()
    # Rotary frequencies in bfloat16 would turn distant tokens by the wrong angle.
    assert recorded(runs, stage, "bfloat16_sft")["buffers"] == ["torch.float32", "torch.int64"]


@pytest.mark.parametrize("stage", STAGES)
def test_a_sharded_bfloat16_adapter_learns_and_is_its_own_reference(runs, stage):
    first, second = read_jsonl(runs / stage / "bfloat16_lora" / "metrics.jsonl")
    assert first["kl"] == 0 != second["kl"]


def test_zero3_sends_bfloat16(runs):
    assert set(recorded(runs, "zero3", "bfloat16")["sent"]) == {"torch.bfloat16"}


@pytest.mark.parametrize("name", recording.WEIGHED)
@pytest.mark.parametrize("stage", STAGES)
def test_workers_hold_what_the_plan_says(runs, warm_tiny, stage, name):
    layout = f"parallel={stage}", f"parallel.offload_optimizer={name == 'offload'}"
    config = compose_config([*QUICK, *layout, *SCENARIOS[name].split()])
    weights = Rehearsal(read_architecture(str(warm_tiny)), config, images=0).weights
    planned, held = holdings(config, weights, workers=2), recorded(runs, stage, name)["bytes"]
    print(f"planned {planned.always + planned.on_host:.0f} bytes, held {held}")
    assert planned.always + planned.on_host == pytest.approx(held, rel=0.05)
