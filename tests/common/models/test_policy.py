"""The shared path against transformers' own forward pass."""

import pytest
import torch

from common.models.packing import Tree
from common.models.prompt import Decoding
from common.training.backend import SingleBackend
from common.training.batching import Example, micro_batches
from common.training.learner import Learner
from tests.families import INTERNVL_PIXELS
from tests.helpers import (
    assert_gradients_match,
    gradients,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
)

TEXTS = ["<think>It is red.</think><answer>A</answer>", "B", "I count 3 circles, so 3 - 1 = 2."]
DECODING = Decoding(max_new_tokens=64, temperature=0.7)


def examples_for(policy, questions, texts):
    prompts = map(policy.codec.prompt, questions)
    return [Example(prompt, policy.codec.encode(text)) for prompt in prompts for text in texts]


def weight_of(example):
    return 1.0 if len(example.ids) % 2 else -0.5


def reference(source, questions, texts, *overrides):
    policy, model = policy_from(source, *overrides), plain_model(source)
    examples = examples_for(policy, questions, texts)
    logprobs = plain_logprobs(model, policy, examples, DECODING.temperature)
    means = [weight_of(e) * values.mean() for e, values in zip(examples, logprobs, strict=True)]
    torch.stack(means).mean().backward()
    return torch.cat(logprobs).detach(), gradients(model)


def assert_packed_matches(expected, policy, examples, budget):
    def token_losses(batch, logprobs):
        return logprobs * torch.tensor([weight_of(e) for e in batch for _ in e.ids])

    learner = Learner(SingleBackend(policy, 1.0), DECODING, budget)
    _, measured = learner.accumulate(examples, token_losses, len(examples))
    logprobs = torch.cat([measured[example] for example in examples])
    torch.testing.assert_close(logprobs, expected[0], atol=1e-4, rtol=0)
    assert_gradients_match(gradients(policy.model), expected[1], 1e-4)


TINY_QUESTIONS = [
    question("wide", [(168, 56)]),
    question("tall", [(84, 140)], "How many more circles than squares are there?"),
    question("none", []),
    question("two", [(56, 84), (112, 112)]),
]


@pytest.fixture(scope="module")
def tiny_reference(tiny_folder):
    return reference(tiny_folder, TINY_QUESTIONS, TEXTS)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize(("budget", "batches"), [(1, 12), (115, 6), (330, 2), (10_000, 1)])
def test_tiny_packed_equals_plain(
    tiny_folder, tiny_reference, budget, batches, checkpointing, frozen
):
    policy = policy_from(
        tiny_folder,
        f"model.gradient_checkpointing={checkpointing}",
        f"model.freeze_vision={frozen}",
    )
    examples = examples_for(policy, TINY_QUESTIONS, TEXTS)
    assert len(micro_batches(examples, budget)) == batches
    assert_packed_matches(tiny_reference, policy, examples, budget)
    assert any("visual" in name for name in gradients(policy.model)) != frozen


# No one-token response here: it gives gradient entries of 16, which transformers' own float32 pass
# gets right only to 7e-5 (against float64), too near the tolerance to serve as the reference.
SMOLVLM_TEXTS = [TEXTS[0], TEXTS[2]]
SMOLVLM_QUESTIONS = [question("wide", [(300, 120)]), question("none", [], "Which is warm?")]


@pytest.fixture(scope="module")
def smolvlm_reference(smolvlm):
    return reference(smolvlm, SMOLVLM_QUESTIONS, SMOLVLM_TEXTS)


@pytest.mark.parametrize(
    ("budget", "checkpointing", "frozen"),
    [(10_000, False, True), (1, False, True), (1, True, True), (10_000, True, False)],
)
def test_smolvlm_packed_equals_plain(smolvlm, smolvlm_reference, budget, checkpointing, frozen):
    policy = policy_from(
        smolvlm, f"model.gradient_checkpointing={checkpointing}", f"model.freeze_vision={frozen}"
    )
    examples = examples_for(policy, SMOLVLM_QUESTIONS, SMOLVLM_TEXTS)
    assert_packed_matches(smolvlm_reference, policy, examples, budget)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_internvl_packed_equals_plain_for_one_three_and_five_tiles(internvl, checkpointing):
    settings = (
        f"model.max_pixels={INTERNVL_PIXELS}",
        f"model.gradient_checkpointing={checkpointing}",
    )
    sizes = [(56, 56)], [(112, 56)], [], [(112, 112)], [(112, 56), (56, 56)]
    questions = [question(sizes=of_one) for of_one in sizes]
    expected = reference(internvl, questions, TEXTS, *settings)
    for budget in 1, 10_000:
        policy = policy_from(internvl, *settings)
        examples = examples_for(policy, questions, TEXTS)
        image_token = policy.codec.family.image_token_id
        assert [e.prompt.ids.count(image_token) // 4 for e in examples[::3]] == [1, 3, 0, 5, 4]
        assert_packed_matches(expected, policy, examples, budget)


def test_smollm2_packed_equals_plain_and_sees_no_image(smollm2):
    policy = policy_from(smollm2, "model.gradient_checkpointing=true")
    examples = examples_for(policy, SMOLVLM_QUESTIONS, SMOLVLM_TEXTS)
    assert not examples[0].prompt.images
    expected = reference(smollm2, SMOLVLM_QUESTIONS, SMOLVLM_TEXTS)
    assert_packed_matches(expected, policy, examples, 10_000)


@pytest.mark.parametrize(("checkpointing", "passes"), [(False, 1), (True, 2)])
def test_checkpointing_really_recomputes(tiny_folder, checkpointing, passes):
    policy = policy_from(tiny_folder, f"model.gradient_checkpointing={checkpointing}")
    calls = []
    policy.model.get_decoder().layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    policy([Tree(policy.codec.prompt(question()), [(5, 6)])], DECODING).sum().backward()
    assert len(calls) == passes


def test_the_prompt_passes_through_the_model_once(tiny):
    prompt, lengths = tiny.codec.prompt(question()), []
    layer = tiny.model.get_decoder().layers[0]
    layer.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[:2]))
    tiny([Tree(prompt, [(5, 6, 7)] * 16)], DECODING)
    assert lengths == [(1, len(prompt.ids) - 1 + 16 * 3)]


def test_bfloat16_computes_in_bfloat16_on_float32_weights(tiny_folder, tiny):
    policy, dtypes = policy_from(tiny_folder, "model.dtype=bfloat16"), []
    mlp = policy.model.get_decoder().layers[0].mlp
    mlp.register_forward_hook(lambda _, inputs, output: dtypes.append(output.dtype))
    trees = [Tree(tiny.codec.prompt(question()), [tiny.codec.encode(TEXTS[0])])]
    torch.testing.assert_close(policy(trees, DECODING), tiny(trees, DECODING), atol=0.2, rtol=0)
    assert dtypes == [torch.bfloat16]
    assert {weight.dtype for weight in policy.parameters()} == {torch.float32}
