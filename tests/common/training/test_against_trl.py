"""Our updates and scores against those of TRL's own GRPOTrainer, on one fixed batch."""

import math
from dataclasses import replace

import pytest
import torch
from datasets import Dataset
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoTokenizer

from common.config.load import compose_config
from common.models.prompt import Decoding
from common.sampling.rollout import roll_out
from common.sampling.transformers_engine import TransformersSampler
from common.training.advantages import BASELINES, Rewards
from common.training.learner import Learner
from common.training.reinforce import Reinforcer
from common.training.schedule import Update
from tests.common.training.test_reinforce import RecordingBackend
from tests.families import save_family
from tests.helpers import assert_gradients_match, gradients, policy_from, question

pytestmark = pytest.mark.slow

LONGEST = 12
# The last group is skipped where it may be, and still counts in every average.
SCORES = torch.tensor([[1.0, -0.5, 0.25, -0.75], [-1.5, 0.5, 1.25, -0.25], [0.0, 0.0, 0.0, 0.0]])
KL = "algorithm=grpo algorithm.kl.place=loss algorithm.kl.coef=0.5"
CASES = {
    "algorithm=dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "algorithm=dr_grpo": {"loss_type": "dr_grpo"},
    "algorithm=gspo": {
        "loss_type": "grpo",
        "importance_sampling_level": "sequence",
        "epsilon": 3e-4,
        "epsilon_high": 4e-4,
    },
    "algorithm=cispo": {"loss_type": "cispo", "epsilon_high": 5.0},
    KL: {"loss_type": "grpo", "beta": 0.5, "use_bias_correction_kl": False},
    f"{KL} algorithm.kl.times_ratio=true": {"loss_type": "grpo", "beta": 0.5},
    "algorithm=dapo algorithm.entropy_coef=0.3": {
        "loss_type": "dapo",
        "epsilon_high": 0.28,
        "entropy_coef": 0.3,
    },
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """With no ids beyond its tokenizer's, which we would ban and TRL would not."""
    folder = save_family("llama", tmp_path_factory.mktemp("llama"))
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.resize_token_embeddings(len(AutoTokenizer.from_pretrained(folder)))
    model.save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def uncompiled():
    """TRL would spend longer compiling its head than all these tests take."""
    with torch.compiler.set_stance("force_eager"):
        yield


def trl_trainer(folder, output, rewards=lambda completions, **_: [0.0] * 12, **settings):
    from trl import GRPOConfig, GRPOTrainer

    arguments = GRPOConfig(
        output_dir=str(output),
        per_device_train_batch_size=12,
        num_generations=4,
        max_completion_length=LONGEST,
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        report_to="none",
        **settings,
    )
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    rows, tokenizer = (
        Dataset.from_dict({"prompt": ["A"] * 3}),
        AutoTokenizer.from_pretrained(folder),
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    trainer = GRPOTrainer(model, rewards, arguments, rows, None, tokenizer)
    trainer.current_gradient_accumulation_steps = 1
    trainer.model.train()
    return trainer


def unequal_groups(policy):
    asked = [(q, policy.codec.prompt(q)) for q in (question(name, ()) for name in "abc")]
    groups = roll_out(TransformersSampler(policy, 10_000), asked, 4, Decoding(LONGEST), seed=0)
    return [
        replace(
            group,
            responses=[
                replace(one, ids=one.ids[:length], logprobs=one.logprobs[:length])
                for one, length in zip(group.responses, (10 - n, 1 + n, 7, 4), strict=True)
            ],
        )
        for n, group in enumerate(groups)
    ]


def trl_inputs(trainer, groups):
    def padded(rows):
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

    prompts = padded([group.prompt.ids for group in groups for _ in group.responses])
    responses = [response for group in groups for response in group.responses]
    ids, mask = padded([r.ids for r in responses]), padded([[1] * len(r.ids) for r in responses])
    with torch.no_grad():
        before, *_ = trainer._get_per_token_logps_and_entropies(
            trainer.model,
            torch.cat([prompts, ids], 1),
            torch.cat([torch.ones_like(prompts), mask], 1),
            ids.size(1),
        )
    return {
        "prompt_ids": prompts,
        "prompt_mask": torch.ones_like(prompts),
        "completion_ids": ids,
        "completion_mask": mask,
        "advantages": SCORES.flatten(),
        "old_per_token_logps": before,
        "ref_per_token_logps": before,
        "num_items_in_batch": mask.sum(),
    }


@pytest.mark.parametrize("overrides", CASES)
def test_a_later_update_has_the_loss_and_the_gradient_of_trl(llama, tmp_path, overrides):
    """Both sides run their own model. A first update moves the ratios away from 1."""
    policy, trainer = policy_from(llama), trl_trainer(llama, tmp_path, **CASES[overrides])
    groups, backend = unequal_groups(policy), RecordingBackend(policy)
    inputs, learner = trl_inputs(trainer, groups), Learner(backend, Decoding(LONGEST), 300)
    accumulate, losses = learner.accumulate, []

    def noting(*arguments):
        trainer.model.load_state_dict(policy.model.state_dict())
        result = accumulate(*arguments)
        losses.append(result[0])
        return result

    learner.accumulate = noting
    algorithm = compose_config(overrides.split()).algorithm
    reference = policy_from(llama) if algorithm.kl.coef else None
    updates = [Update([0], 2e-2), Update([0, 1, 2], 0.0)]
    metrics = Reinforcer(learner, reference, algorithm, 0.5).learn(groups, SCORES, updates)

    theirs = trainer._compute_loss(trainer.model, inputs)
    theirs.backward()
    assert losses[1] == pytest.approx(theirs.item(), abs=1e-5)
    assert_gradients_match(backend.gradients[1], gradients(trainer.model), 1e-5)
    assert 0 < metrics["clip_fraction"] < 0.5
    if algorithm.loss == "ppo":
        (clipped,) = trainer._metrics["train"]["clip_ratio/region_mean"]
        tokens = inputs["completion_mask"].sum(1)
        share = tokens.sum() / (tokens.sum() + tokens[:4].sum())
        assert metrics["clip_fraction"] == pytest.approx(clipped * share.item())


@pytest.mark.parametrize(
    ("name", "settings", "spread_epsilon"),
    [
        ("gdpo", {"multi_objective_aggregation": "normalize_then_sum"}, None),
        ("dr_grpo", {"scale_rewards": "none"}, None),
        # TRL adds 1e-4 to the spread, where `standardize` has always added 1e-6.
        ("dapo", {}, 1e-4),
    ],
)
def test_the_scores_are_the_advantages_of_trl(llama, tmp_path, name, settings, spread_epsilon):
    terms = {
        "right": [1, 0, 0, 1, 1, 1, 1, 1, 0, 1, 0, 0],
        "small": [0.01, 0.04, 0.02, 0.0, 0.5, 0.25, 0.125, 1.0, 0.25, 0.25, 0.25, 0.25],
        "patchy": [None, 3.0, -2.0, 7.0, None, None, None, None, None, 2.0, None, None],
    }
    alphas = {"right": 1.0, "small": 0.5, "patchy": -0.25}
    functions = [lambda values=values, **_: values for values in terms.values()]
    weights = list(alphas.values())
    trainer = trl_trainer(llama, tmp_path, functions, reward_weights=weights, **settings)
    theirs = trainer._generate_and_score_completions([{"prompt": "A"}] * 12)["advantages"]

    tables = {
        term: torch.tensor([math.nan if v is None else v for v in values]).double().view(3, 4)
        for term, values in terms.items()
    }
    total = sum(alphas[term] * table.nan_to_num() for term, table in tables.items())
    baseline = BASELINES[compose_config([f"algorithm={name}"]).algorithm.baseline]
    ours = baseline(Rewards(total, tables, alphas))
    if spread_epsilon:
        spread = total.std(1, keepdim=True)
        ours *= (spread + 1e-6) / (spread + spread_epsilon)
    torch.testing.assert_close(ours.flatten().float(), theirs, atol=1e-5, rtol=0)
