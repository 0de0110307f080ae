"""The parts of a loss beside the surrogate, and a user's own loss and baseline."""

import json
import math
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.config.load import compose_config
from common.errors import UserError
from common.files import digest_file
from common.models.prompt import Decoding
from common.sampling.rollout import roll_out
from common.sampling.transformers_engine import TransformersSampler
from common.training.advantages import Rewards, standardize_terms
from common.training.backend import SingleBackend
from common.training.custom import CustomBaseline, CustomLoss
from common.training.learner import Learner
from common.training.losses import MicroBatch
from common.training.objective import Objective
from common.training.reinforce import Reinforcer
from common.training.schedule import Update
from tests.common.training import own_functions
from tests.common.training.test_reinforce import (
    SCORES,
    count_passes,
    examples_of,
    learn,
    shifted,
    unequal_groups,
)
from tests.helpers import (
    QUICK,
    assert_gradients_match,
    policy_from,
    question,
    read_jsonl,
    run_here,
)

OWN = own_functions.__file__
TWO_UPDATES = [Update([0], 1e-2), Update([0, 1], 1e-2)]
KL_IN_LOSS = "algorithm.kl.place=loss", "algorithm.kl.coef=0.5"


def micro_batch(logprobs=(-1.0, -2.0, -3.0)):
    logprobs = torch.tensor(logprobs, requires_grad=True)
    return MicroBatch([1, 2], logprobs, logprobs.detach(), logprobs.detach(), torch.ones(3))


def test_with_one_update_the_three_losses_have_one_gradient(tiny, tiny_folder):
    groups = unequal_groups(tiny)
    ppo, *others = (
        learn(policy_from(tiny_folder), groups, f"algorithm.loss={loss}")
        for loss in ("ppo", "gspo", "cispo")
    )
    for metrics, (gradient,) in others:
        assert_gradients_match(gradient, ppo[1][0], 1e-5)
        assert metrics["clip_fraction"] == 0


@pytest.mark.parametrize("loss", ["ppo", "gspo", "cispo"])
def test_log_ratios_of_a_hundred_give_a_finite_loss_and_gradient(loss):
    settings = *KL_IN_LOSS, "algorithm.kl.times_ratio=true", f"algorithm.loss={loss}"
    far = torch.tensor([-100.0, 0, -100])
    batch = replace(micro_batch((0.0, -100, 0)), old_N=far, reference_N=far)
    total = Objective(compose_config(settings).algorithm)(batch).losses_N.sum()
    assert total.isfinite() and torch.autograd.grad(total, batch.logprobs_N)[0].isfinite().all()


def test_a_kl_in_the_loss_skips_nothing_and_takes_no_pass_for_old_logprobs(tiny, warm_tiny):
    groups, passes = unequal_groups(tiny), count_passes(tiny)
    metrics, _ = learn(tiny, groups, *KL_IN_LOSS, scores=0 * SCORES, ref=policy_from(warm_tiny))
    assert passes == [8] and metrics["skipped"] == 0 < metrics["grad_norm"] and metrics["kl"] > 0


@pytest.mark.parametrize("updates", [TWO_UPDATES[1:], TWO_UPDATES])
def test_the_entropy_is_that_of_the_trained_tokens_before_any_update(tiny, updates):
    groups, decoding = unequal_groups(tiny), Decoding(8, entropy="measured")
    learner = Learner(SingleBackend(tiny, 1.0), decoding, 10_000)
    scored = learner.measure(tiny, examples_of(groups[:1]), "measured")
    expected = torch.cat(list(scored.values()))[:, 1].mean().item()
    assert learn(tiny, groups, updates=updates)[0]["entropy"] == pytest.approx(expected)
    assert 1 < expected < math.log(len(tiny.codec.tokenizer))


@pytest.mark.parametrize("path", ["shared", "general"])
def test_with_top_p_and_top_k_the_first_ratio_is_one_and_later_ones_are_finite(
    tiny_folder, warm_tiny, path
):
    policy = policy_from(tiny_folder, f"model.path={path}")
    decoding = Decoding(8, temperature=0.6, top_p=0.8, top_k=30)
    asked = [(q, policy.codec.prompt(q)) for q in (question("a"), question("b"))]
    groups = roll_out(TransformersSampler(policy, 10_000), asked, 4, decoding, seed=0)
    assert min(min(r.logprobs) for group in groups for r in group.responses) > -math.log(60)
    learner = Learner(SingleBackend(policy, 1.0), decoding, 10_000)
    # Hardly any of these tokens lies in this reference's nucleus.
    reinforcer = Reinforcer(
        learner, policy_from(warm_tiny), compose_config(KL_IN_LOSS).algorithm, max_gap=0.5
    )
    metrics = reinforcer.learn(groups, SCORES, TWO_UPDATES)
    assert metrics["sampler/logprob_gap"] < 1e-4
    assert all(map(math.isfinite, metrics.values())) and metrics["kl"] > 1


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), st.floats(1, 1e4))
def test_gdpo_gives_a_tied_group_exactly_0_and_ignores_a_terms_scale(tied, scale):
    def scores(factor):
        first = torch.tensor([[tied[0]] * 3, [0, factor, 3 * factor]], dtype=torch.float64)
        second = torch.tensor([[tied[1]] * 3, [1.0, 0, 0]], dtype=torch.float64)
        return standardize_terms(Rewards(first, {"a": first, "b": second}, {"a": 1, "b": 0.3}))

    assert not scores(scale)[0].any() and scores(scale)[1].all()
    torch.testing.assert_close(scores(scale), scores(1), atol=1e-3, rtol=0)


def test_a_users_ppo_is_averaged_and_corrected_as_ours_is(tiny, tiny_folder):
    groups = shifted(unequal_groups(tiny), 0.05)
    settings = {"updates": TWO_UPDATES, "budget": 95}
    ours, expected = learn(tiny, groups, "algorithm.average=token", **settings)
    own = "algorithm.average=token", f"algorithm.loss={OWN}:ppo"
    metrics, found = learn(policy_from(tiny_folder), groups, *own, **settings)
    assert_gradients_match(found[1], expected[1], 1e-5)
    assert metrics["loss"] == pytest.approx(ours["loss"]) and ours["clip_fraction"] > 0
    assert metrics["loss/seven"] == 7 and metrics["loss/ratio"] != 1 and metrics["skipped"] == 0


def test_a_users_loss_can_train_on_the_entropy_and_the_reference(tiny, tiny_folder, warm_tiny):
    groups, reference = unequal_groups(tiny), policy_from(warm_tiny)
    _, (expected,) = learn(tiny, groups, *KL_IN_LOSS, "algorithm.entropy_coef=0.1", ref=reference)
    own = f"algorithm.loss={OWN}:with_kl_and_entropy"
    _, (found,) = learn(policy_from(tiny_folder), groups, own, ref=reference)
    assert_gradients_match(found, expected, 1e-4)


@pytest.fixture
def written(tmp_path):
    def write(arguments, body):
        file = tmp_path / "mine.py"
        file.write_text(f"import torch\ndef f({arguments}):\n    return {body}\n")
        return f"{file}:f"

    return write


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("logprobs.sum()", r"returned a tensor of \[\]\. It must .* here \[2, 2\]"),
        ("None", "returned None"),
        ("logprobs * torch.nan", "NaN or infinity"),
        ("logprobs.detach()", "no gradient"),
        ("torch.ones(2, 2, requires_grad=True)", "no gradient"),
        ("logprobs.exp().clamp_(max=1.2)", "cannot be differentiated: .*inplace operation"),
        ("(logprobs - logprobs.detach()).square().sqrt()", "a gradient that is NaN or infinite"),
        ("1 / 0", r"raised ZeroDivisionError.*mine\.py, line 3"),
        ("logprobs, 3", "not a dict"),
        ("logprobs, {'x': 'high'}", "a str as the metric x"),
        ("logprobs, {'x': logprobs.sum(1)}", r"a tensor of \[2\] as the metric x"),
    ],
)
def test_a_faulty_loss_is_named(written, body, words):
    with pytest.raises(UserError, match=rf"algorithm\.loss=.*mine\.py:f .*{words}"):
        CustomLoss(written("logprobs", body))(micro_batch())


@pytest.mark.slow
def test_a_compiled_loss_has_its_gradient_after_the_trial_of_it(written):
    square = "lambda x: (x.exp() @ x.exp().T).tanh() @ x"
    compiled = f"torch.compile({square}, backend='aot_eager', dynamic=True)"
    gradients = []
    for function in compiled, f"({square})":
        batch = micro_batch()
        losses = CustomLoss(written("logprobs", f"{function}(logprobs)"))(batch).losses_N
        gradients += torch.autograd.grad(losses.sum(), batch.logprobs_N)
    torch.testing.assert_close(*gradients)


def test_what_a_loss_makes_of_the_padding_is_ignored(written):
    batch = micro_batch()
    losses = CustomLoss(written("**all", "all['logprobs'] / all['mask']"))(batch).losses_N
    assert torch.autograd.grad(losses.sum(), batch.logprobs_N)[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("rewards.flatten()", r"a tensor of \[6\].* here \[2, 3\]"),
        ("(rewards - 1) / rewards.std(1, keepdim=True)", "NaN or infinity"),
        ("terms['absent']", "raised KeyError"),
    ],
)
def test_a_faulty_baseline_is_named(written, body, words):
    with pytest.raises(UserError, match=rf"algorithm\.baseline=.*{words}"):
        CustomBaseline(written("rewards, terms", body))(Rewards(torch.ones(2, 3), {}, {}))


@pytest.mark.parametrize("key", ["loss", "baseline"])
def test_a_function_is_refused_before_a_model_loads(written, tmp_path, monkeypatch, key):
    monkeypatch.delattr("common.assembly.training.prepare")
    with pytest.raises(UserError, match=r"cannot be called .*'logits'.* It can take"):
        run_here(tmp_path / "run", *QUICK, f"algorithm.{key}={written('logits', 'logits')}")


@pytest.mark.slow
def test_a_run_uses_and_records_a_users_functions(tmp_path, warm_tiny, capsys):
    file = tmp_path / "mine.py"
    shutil.copy(OWN, file)
    settings = f"""
        model.name={warm_tiny} reward=outcome train.eval_every=0 train.save_every=1
        +reward.custom.ids=tests.variety:reward_by_ids +reward.alpha.ids=3
        algorithm.loss={file}:with_kl_and_entropy algorithm.baseline={file}:by_ids_alone
    """
    run, first = run_here(tmp_path / "run", *QUICK, *settings.split()), digest_file(file)
    lines = read_jsonl(run / "rollouts" / "step_000001.jsonl")[:4]
    mean = sum(line["terms"]["ids"] for line in lines) / 4
    assert [line["score"] for line in lines] == pytest.approx(
        [line["terms"]["ids"] - mean for line in lines]
    )
    assert [line["kl"] > 1e-6 for line in read_jsonl(run / "metrics.jsonl")] == [False, True]

    (run / "summary.json").unlink()
    file.write_text(f"{file.read_text()}# Edited.\n")
    run_here(run, *QUICK, *settings.split())
    assert "a loss or a baseline has changed" in capsys.readouterr().out
    stored = json.loads((run / "environment.json").read_text())
    assert stored["algorithm_files"] == {"loss": first, "baseline": first}
    assert stored["resumed"][-1]["algorithm_files"]["loss"] == digest_file(file)
