"""Whole updates, against the formulas of the method written out on a plain batch."""

from dataclasses import replace

import pytest
import torch

from common.config.load import compose_config
from common.errors import UserError
from common.models.prompt import Decoding
from common.sampling.rollout import roll_out
from common.sampling.transformers_engine import TransformersSampler
from common.training.backend import SingleBackend
from common.training.batching import Example
from common.training.learner import Learner
from common.training.reinforce import Reinforcer
from common.training.schedule import Update
from tests.helpers import (
    assert_gradients_match,
    gradients,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
)

DECODING = Decoding(8)
SCORES = torch.tensor([[1.0, -0.5, 0.25, -0.75], [0.0, 0.0, 0.0, 0.0]])
ONE_UPDATE = [Update([0, 1], 1e-3)]


class RecordingBackend(SingleBackend):
    def __init__(self, policy):
        super().__init__(policy, max_grad_norm=1.0)
        self.gradients = []

    def step(self, rate):
        self.gradients.append(gradients(self.policy.model))
        return super().step(rate)


def unequal_groups(policy):
    asked = [(q, policy.codec.prompt(q)) for q in (question("a"), question("b", [(84, 56)]))]
    groups = roll_out(TransformersSampler(policy, 10_000), asked, 4, DECODING, seed=0)
    return [
        replace(
            group,
            responses=[
                replace(response, ids=response.ids[:length], logprobs=response.logprobs[:length])
                for length, response in enumerate(group.responses, start=1 + 4 * number)
            ],
        )
        for number, group in enumerate(groups)
    ]


def learn(policy, groups, *overrides, scores=SCORES, updates=ONE_UPDATE, ref=None, budget=10_000):
    algorithm = compose_config(["algorithm=grpo", "algorithm.kl.coef=0", *overrides]).algorithm
    backend = RecordingBackend(policy)
    reinforcer = Reinforcer(Learner(backend, DECODING, budget), ref, algorithm, max_gap=0.5)
    return reinforcer.learn(groups, scores, updates), backend.gradients


def examples_of(groups):
    return [Example(group.prompt, response.ids) for group in groups for response in group.responses]


def count_passes(policy):
    sequences = []
    policy.register_forward_pre_hook(
        lambda _, inputs: sequences.append(sum(len(tree.branches) for tree in inputs[0]))
    )
    return sequences


@pytest.mark.parametrize("budget", [1, 95, 10_000])
@pytest.mark.parametrize(("whiten", "coef"), [(False, 0.0), (True, 0.0), (True, 0.3)])
def test_an_update_has_the_gradient_of_the_formulas(
    tiny, tiny_folder, warm_tiny, budget, whiten, coef
):
    groups, model = unequal_groups(tiny), plain_model(tiny_folder)
    logprobs = plain_logprobs(model, tiny, examples_of(groups))
    of_reference = plain_logprobs(plain_model(warm_tiny), tiny, examples_of(groups))
    to_go = [
        torch.stack([score - coef * (ours - theirs)[t:].sum() for t in range(len(ours))]).detach()
        for score, ours, theirs in zip(SCORES.flatten(), logprobs, of_reference, strict=True)
    ]
    if whiten:
        everything = torch.cat(to_go)
        to_go = [(values - everything.mean()) / everything.std(correction=0) for values in to_go]
    (-sum((a * ours).mean() for a, ours in zip(to_go, logprobs, strict=True)) / 8).backward()

    settings = (
        f"algorithm.whiten={whiten}",
        f"algorithm.kl.coef={coef}",
        "algorithm.kl.estimator=k1",
    )
    reference = policy_from(warm_tiny) if coef else None
    metrics, (ours,) = learn(tiny, groups, *settings, ref=reference, budget=budget)
    assert_gradients_match(ours, gradients(model), 1e-4)
    assert metrics["loss"] == pytest.approx(-sum(a.mean() for a in to_go).item() / 8, abs=1e-4)
    norm = torch.cat([g.flatten() for g in gradients(model).values()]).norm().item()
    assert metrics["grad_norm"] == pytest.approx(norm, rel=1e-3) and norm > 1
    assert metrics["sampler/logprob_gap"] < 1e-5


def test_one_update_without_kl_takes_one_pass_over_what_is_not_zero(tiny):
    groups, passes = unequal_groups(tiny), count_passes(tiny)
    metrics, _ = learn(tiny, groups)
    assert passes == [4] and metrics["skipped"] == 0.5


def test_a_step_with_nothing_to_learn_still_measures_the_gap(tiny):
    groups, passes = unequal_groups(tiny), count_passes(tiny)
    metrics, _ = learn(tiny, shifted(groups, 0.05), scores=0 * SCORES)
    assert passes == [1]
    assert (metrics["loss"], metrics["grad_norm"], metrics["skipped"]) == (0, 0, 1)
    assert metrics["sampler/logprob_gap"] == pytest.approx(0.05, abs=1e-4)


def test_later_updates_are_clipped_against_the_weights_before_the_first(tiny, tiny_folder):
    groups, scores = unequal_groups(tiny), SCORES[[0, 0]]
    first, second = Update([0], 1e-2), Update([1], 1e-2)
    after_first = policy_from(tiny_folder)
    learn(after_first, groups, scores=scores, updates=[first])
    model, examples = plain_model(tiny_folder), examples_of(groups[1:])
    old = [values.detach() for values in plain_logprobs(model, tiny, examples)]
    model.load_state_dict(after_first.model.state_dict())
    ratios = [
        (n - o).exp() for n, o in zip(plain_logprobs(model, tiny, examples), old, strict=True)
    ]
    assert (torch.cat(ratios) - 1).abs().max() > 0.2
    surrogates = [
        torch.minimum(ratio * score, ratio.clamp(0.8, 1.2) * score).mean()
        for ratio, score in zip(ratios, scores[1], strict=True)
    ]
    (-sum(surrogates) / 4).backward()
    _, (_, ours) = learn(tiny, groups, scores=scores, updates=[first, second])
    assert_gradients_match(ours, gradients(model), 1e-4)


def test_the_loss_sees_the_sampled_ids(tiny):
    groups, seen = unequal_groups(tiny), []
    assert any(tiny.codec.encode(r.text)[: len(r.ids)] != r.ids for r in groups[1].responses)
    tiny.head.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[2].tolist()))
    learn(tiny, groups, scores=SCORES[[0, 0]])
    assert seen == [token for example in examples_of(groups) for token in example.ids]


def shifted(groups, gap):
    return [
        replace(
            group,
            responses=[
                replace(response, logprobs=tuple(value - gap for value in response.logprobs))
                for response in group.responses
            ],
        )
        for group in groups
    ]


def test_a_gap_warns_and_a_gross_one_stops_before_the_weights_change(tiny, capsys):
    groups, before = unequal_groups(tiny), tiny.head.weight.clone()
    with pytest.raises(UserError, match=r"differ by 0\.6 per token"):
        learn(tiny, shifted(groups, 0.6))
    assert torch.equal(before, tiny.head.weight)
    learn(tiny, shifted(groups, 0.2))
    assert "differ by 0.2 per token" in capsys.readouterr().out


def test_a_gradient_that_is_not_finite_is_skipped_and_three_stop_the_run(tiny, capsys):
    learner, before = Learner(SingleBackend(tiny, 1.0), DECODING, 1000), tiny.head.weight.clone()

    def update(factor):
        examples = [Example(tiny.codec.prompt(question()), (5, 6))]
        learner.accumulate(examples, lambda _, logprobs: factor * logprobs, 1)
        learner.step(1e-3)

    update(torch.nan)
    assert "skipped" in capsys.readouterr().out and torch.equal(before, tiny.head.weight)
    update(1.0)
    assert tiny.head.weight.isfinite().all() and not torch.equal(before, tiny.head.weight)
    update(torch.inf)
    update(torch.nan)
    with pytest.raises(UserError, match="3 updates in a row"):
        update(torch.nan)
