"""The general path, on models that have no family here."""

from functools import cache

import pytest
import torch
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

from common.config.schema import LoraConfig
from common.models.general_decoder import can_pick_rows
from common.models.lora import add_lora
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.backend import SingleBackend
from common.training.batching import Example
from common.training.learner import Learner
from tests.helpers import (
    QUICK,
    assert_gradients_match,
    gradients,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
    read_jsonl,
    run_here,
    untimed,
)
from tests.other_models import OTHER_MODELS, save_other

DECODING = Decoding(max_new_tokens=12, min_new_tokens=0, temperature=0.7)
TEXTS = ["<think>It is red.</think><answer>A</answer>", "B", "I count 3 circles, so 3 - 1 = 2."]
QUESTIONS = [
    question("wide", [(168, 56)]),
    question("none", [], "How many more circles than squares are there? " * 4),
    question("several", [(56, 84), (112, 112), (30, 30)]),
]
VARIED = "+reward.custom.ids=tests.variety:reward_by_ids"
each_model = pytest.mark.parametrize("name", OTHER_MODELS)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return cache(lambda name: save_other(name, tmp_path_factory.mktemp(name)))


@each_model
@pytest.mark.parametrize(("budget", "checkpointing"), [(1, False), (10_000, True)])
def test_logprobs_and_gradients_are_the_plain_passes(saved, name, budget, checkpointing):
    settings = f"model.gradient_checkpointing={checkpointing}", "model.head_chunk_tokens=7"
    policy, model = policy_from(saved(name), *settings), plain_model(saved(name))
    prompts = map(policy.codec.prompt, QUESTIONS)
    examples = [Example(prompt, policy.codec.encode(t)) for prompt in prompts for t in TEXTS]
    expected = plain_logprobs(model, policy, examples, DECODING.temperature)
    torch.stack([-values.mean() for values in expected]).mean().backward()

    learner = Learner(SingleBackend(policy, 1.0), DECODING, budget)
    _, found = learner.accumulate(examples, lambda _, logprobs: -logprobs, len(examples))
    torch.testing.assert_close([found[e] for e in examples], expected, atol=1e-4, rtol=0)
    assert gradients(policy.model).keys() == gradients(model).keys()
    assert_gradients_match(gradients(policy.model), gradients(model), 1e-4)


@each_model
@torch.no_grad()
def test_the_sampler_follows_the_plain_pass_in_any_batch(saved, name):
    policy, model = (
        policy_from(saved(name), "model.gradient_checkpointing=true"),
        plain_model(saved(name)),
    )
    starts = [Start(0), Start(1, (40, 41, 42, 43, 44)), Start(2, (45,))]
    requests = [Request(policy.codec.prompt(asked), starts) for asked in QUESTIONS]
    # Rows then end at different times.
    policy.codec.stop_ids |= set(range(100, 160))
    together, alone = (TransformersSampler(policy, n).sample(requests, DECODING) for n in (9999, 1))
    assert len({len(done.ids) for group in together for done in group}) > 2
    for request, group, same in zip(requests, together, alone, strict=True):
        assert [done.ids for done in group] == [done.ids for done in same]
        for start, done in zip(starts, group, strict=True):
            example = Example(request.prompt, start.prefix + done.ids)
            (expected,) = plain_logprobs(model, policy, [example], DECODING.temperature)
            assert done.logprobs == pytest.approx(expected[len(start.prefix) :].tolist(), abs=1e-4)


@each_model
@pytest.mark.slow
def test_a_step_of_scs_changes_the_model(saved, name, tmp_path):
    settings = "reward=scs", VARIED, "train.steps=1", "train.eval_every=0", "train.save_every=0"
    run = run_here(
        tmp_path, *QUICK, f"model.name={saved(name)}", "rollout.max_new_tokens=8", *settings
    )
    (line,) = untimed(run)
    assert line["grad_norm"] > 0 and line["sampler/logprob_gap"] < 1e-4
    assert all(
        len(row["scs"]["answers"]) == 4
        for row in read_jsonl(run / "rollouts" / "step_000001.jsonl")
    )
    before, after = (load_file(f / "model.safetensors") for f in (saved(name), run / "final"))
    assert before.keys() == after.keys()
    assert sum(not torch.equal(before[key], after[key]) for key in before) > len(before) / 2
    assert policy_from(run / "final").banned_ids == policy_from(saved(name)).banned_ids


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("llava_onevision", "<image> <video>"),
        ("mistral3", "[IMG] [IMG_BREAK] [IMG_END]"),
        ("glm4v", "<|image|> <|video|> <|begin_of_image|> <|end_of_image|>"),
        ("gemma2", ""),
    ],
)
def test_what_stands_for_an_image_or_frames_it_is_banned(saved, name, marks):
    codec = policy_from(saved(name)).codec
    banned = codec.tokenizer.convert_ids_to_tokens(list(codec.family.vision_token_ids()))
    assert set(banned) == set(marks.split())


def test_a_frozen_tower_and_lora_leave_the_right_weights_alone(saved):
    policy = policy_from(saved("llava_onevision"), "model.freeze_vision=true")
    frozen = {n.split(".")[1] for n, w in policy.model.named_parameters() if not w.requires_grad}
    assert frozen == {"vision_tower", "multi_modal_projector", "image_newline"}
    add_lora(policy, LoraConfig(2, None), seed=0)
    policy([Tree(policy.codec.prompt(question()), [(5, 6)])], DECODING).sum().backward()
    assert (names := gradients(policy.model)) and all(
        "language_model" in n and "lora_" in n for n in names
    )


class LargestLogits(TorchDispatchMode):
    rows = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        # The output layer's weight and its gradient have the model's width as their other axis.
        if isinstance(result, torch.Tensor) and result.shape[-1:] == (512,) and len(result) != 64:
            self.rows = max(self.rows, result.numel() // 512)
        return result


def test_capped_logits_are_held_one_chunk_at_a_time(saved):
    policy = policy_from(saved("gemma2"), "model.head_chunk_tokens=5")
    with LargestLogits() as seen:
        policy([Tree(policy.codec.prompt(question()), [(5,) * 20] * 3)], DECODING).sum().backward()
    assert seen.rows == 5


@each_model
@torch.no_grad()
def test_rows_are_picked_wherever_the_cache_allows(saved, name):
    assert can_pick_rows(policy_from(saved(name))) == (name != "minimax")


def test_the_sampler_reads_a_prompt_once_for_its_rows(saved):
    policy, shapes = policy_from(saved("mistral3")), []
    layer = policy.model.get_decoder().layers[0]
    layer.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[:2]))
    prompt = policy.codec.prompt(question())
    TransformersSampler(policy, 9999).sample(
        [Request(prompt, [*map(Start, range(6))])], Decoding(2, 2)
    )
    assert shapes[-2:] == [(1, len(prompt.ids)), (6, 1)]
