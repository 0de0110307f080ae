from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config, config_to_yaml, read_config
from common.config.resolvers import slug
from tests.helpers import ROOT

ON_THIS_MACHINE = ["dataset=shapes", "engine=transformers", "parallel=single"]


@pytest.mark.parametrize(
    ("algorithm", "row"),
    [
        ("rloo", ("leave_one_out", True, 0, 16, 0.8, 4, 1.2)),
        ("grpo", ("standardize", False, 1e-3, 16, 0.4, 8, 2.4)),
        ("reinforce_pp_baseline", ("mean", True, 0, 16, 0.8, 4, 1.2)),
        ("reinforce_pp", ("none", True, 1e-2, 1, 0.8, 8, 2.4)),
    ],
)
def test_the_papers_tables(algorithm, row):
    config = compose_config(["experiment=paper", f"algorithm={algorithm}", *ON_THIS_MACHINE])
    method, rollout, scs, train = config.algorithm, config.rollout, config.reward.scs, config.train
    assert (method.baseline, method.whiten, method.kl.coef, rollout.samples) == row[:4]
    assert (scs.truncation_ratio, scs.resamples, config.reward.alpha["consistency"]) == row[4:]
    assert method.kl.estimator == ("k3" if algorithm == "grpo" else "k1")
    assert (rollout.questions, rollout.max_prompt_tokens, rollout.max_new_tokens) == (
        128,
        1024,
        3000,
    )
    assert (train.steps, train.epochs, train.lr, train.batch_size) == (None, 1, 1e-6, 128)
    assert (train.warm_start.steps, train.eval_questions, train.save_every) == (0, None, 10)
    model = config.model
    assert (model.name, model.dtype) == ("Qwen/Qwen2.5-VL-7B-Instruct", "bfloat16")
    assert (model.freeze_vision, model.max_pixels) == (False, 640 * 28 * 28)


def test_the_default_reward_has_the_consistency_term_and_outcome_does_not():
    assert compose_config().reward.weights == {"accuracy": 1, "format": 0.5, "consistency": 1.2}
    reward = compose_config(["experiment=paper", "reward=outcome", *ON_THIS_MACHINE]).reward
    assert reward.weights == {"accuracy": 1, "format": 0.5} and len(reward.alpha) == 9


def test_the_prompts_are_the_papers():
    start = (
        "Solve the problem through step-by-step reasoning and answer directly with the option "
        "letter. Think about the reasoning process first and answer the question following this "
        "format: "
    )
    think, boxed = (compose_config([f"prompt={p}"]).prompt.instruction for p in ("think", "boxed"))
    assert think == start + "<think> THINKING </think><answer> ANSWER </answer>"
    assert boxed == start + "Answer: \\boxed{$LETTER}."


@pytest.mark.parametrize("model", ["tiny", "smolvlm_256m"])
def test_a_named_model_gets_no_warm_start_unless_asked(model):
    def steps(*overrides):
        return compose_config([f"model={model}", *overrides]).train.warm_start.steps

    assert steps() > 0 == steps("model.name=someone/other")
    assert steps("model.name=someone/other", "train.warm_start.steps=3") == 3


def test_epochs_take_the_place_of_the_default_steps():
    assert compose_config(["train.epochs=2"]).train.steps is None


@pytest.mark.parametrize(
    "choice",
    [
        f"{p.parent.name}={p.stem}"
        for group in ("algorithm", "reward", "model")
        for p in sorted(ROOT.glob(f"conf/{group}/*"))
    ],
)
def test_every_choice_composes_and_survives_config_yaml(choice, tmp_path):
    config = compose_config([choice])
    (tmp_path / "config.yaml").write_text(config_to_yaml(config))
    assert read_config(tmp_path / "config.yaml") == config


def test_the_same_command_finds_its_folder():
    assert compose_config().output_dir == "outputs/default"
    for overrides in ["seed=1", "model=tiny"], ["model=tiny", "seed=0", "seed=1"]:
        assert compose_config(overrides).output_dir == "outputs/model-tiny_seed-1"


@given(st.text(max_size=300), st.text(max_size=300))
def test_a_slug_is_one_safe_name_and_keeps_values_apart(first, second):
    name = slug([f"input={first}"])
    assert name.isascii() and len(name) < 140 and not set(name) & set("=/\\ ") and ".." not in name
    assert (name == slug([f"input={second}"])) == (first == second)


@pytest.mark.parametrize("algorithm", ["rloo", "grpo", "reinforce_pp", "reinforce_pp_baseline"])
def test_the_papers_settings_do_not_undo_its_ablations(algorithm):
    def scs(reward):
        chosen = "experiment=paper", f"algorithm={algorithm}", f"reward={reward}"
        return compose_config([*chosen, *ON_THIS_MACHINE]).reward.scs

    assert scs("scs_noise") == replace(scs("scs"), truncation_ratio=0) != scs("scs")
    assert scs("scs_truncation") == replace(scs("scs"), noise=False) != scs("scs")


def test_the_lab_has_its_own_prompt_unless_another_is_chosen():
    assert compose_config(["experiment=lab"]).prompt.instruction == "Think step by step."
    chosen = compose_config(["experiment=lab", "prompt=boxed"]).prompt
    assert chosen == compose_config(["prompt=boxed"]).prompt


@pytest.mark.parametrize("task", ["eval", "probe"])
@pytest.mark.parametrize(
    ("choice", "response_tokens"),
    [("model=smolvlm_256m", 1024), ("model=smollm2_135m", 1024), ("experiment=paper", 3000)],
)
def test_the_limits_of_training_do_not_cut_an_evaluation_short(task, choice, response_tokens):
    rollout = compose_config([f"task={task}", choice, *ON_THIS_MACHINE]).rollout
    assert (rollout.max_prompt_tokens, rollout.max_new_tokens) == (4096, response_tokens)
