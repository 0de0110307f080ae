import json
import shutil

import pytest
import torch

from common.models.head import Head
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.sampling.sampler import Request, Start
from common.sampling.transformers_engine import TransformersSampler
from common.training.batching import Example
from tests.helpers import plain_inputs, plain_logprobs, plain_model, policy_from, question

QUESTIONS = [
    question("wide", [(168, 56)]),
    question("none", [], "Which is warm?"),
    question("tall", [(84, 140)], "How many more circles than squares are there?"),
]


def requests_for(policy, prefixes=((), (), (40, 41, 42), (50,)), questions=QUESTIONS):
    return [
        Request(
            policy.codec.prompt(asked),
            # Groups of different sizes.
            [Start(100 * q + n, prefix) for n, prefix in enumerate(prefixes[q % 2 :])],
        )
        for q, asked in enumerate(questions)
    ]


def sample(policy, requests, decoding, batch_tokens=10_000):
    return TransformersSampler(policy, batch_tokens).sample(requests, decoding)


def ids_of(sampled):
    return [completion.ids for group in sampled for completion in group]


def favour(policy, ids, by):
    """Raises these tokens' logits everywhere, through one channel of the last hidden state."""
    policy.model.get_decoder().norm.register_forward_hook(
        lambda _, inputs, hidden: hidden.index_fill(-1, torch.tensor(0), 1.0)
    )
    with torch.no_grad():
        policy.head.weight[:, 0] = 0
        policy.head.weight[list(ids), 0] = by


@pytest.mark.parametrize("fixture", ["tiny_folder", "warm_tiny", "smolvlm", "internvl", "smollm2"])
def test_greedy_output_equals_generate(request, fixture):
    source = request.getfixturevalue(fixture)
    policy, model = policy_from(source, "model.freeze_vision=true"), plain_model(source)
    codec = policy.codec
    banned = [
        *codec.family.vision_token_ids(),
        *range(len(codec.tokenizer), len(policy.head.weight)),
    ]
    requests = [Request(codec.prompt(asked), [Start(0)]) for asked in QUESTIONS]
    sampled = ids_of(sample(policy, requests, Decoding(40, greedy=True)))
    for asked, ours in zip(requests, sampled, strict=True):
        theirs = model.generate(
            **plain_inputs(codec, asked.prompt),
            do_sample=False,
            max_new_tokens=40,
            suppress_tokens=banned,
            stop_strings=["</answer>"],
            tokenizer=codec.tokenizer,
        )
        assert list(ours) == theirs[0, len(asked.prompt.ids) :].tolist()
    assert max(map(len, sampled)) > 3


@pytest.mark.parametrize("temperature", [1.0, 0.6])
def test_cached_packed_padded_and_single_logprobs_agree(tiny, tiny_folder, temperature):
    model = plain_model(tiny_folder)
    # Likely stops make the rows end at different times.
    favour(tiny, tiny.codec.stop_ids, by=4.5 * temperature)
    model.get_decoder().norm = tiny.model.get_decoder().norm
    model.lm_head.weight = tiny.head.weight
    requests, decoding = requests_for(tiny), Decoding(24, temperature=temperature)
    rows = [
        (Example(request.prompt, start.prefix + done.ids), done)
        for request, group in zip(requests, sample(tiny, requests, decoding), strict=True)
        for start, done in zip(request.starts, group, strict=True)
    ]
    assert len({len(example.ids) for example, _ in rows}) >= 4
    padded = plain_logprobs(model, tiny, [example for example, _ in rows], temperature)
    for (example, done), in_batch in zip(rows, padded, strict=True):
        packed = tiny([Tree(example.prompt, [example.ids])], decoding)
        others = [packed, in_batch]
        if example.prompt.images:
            others += plain_logprobs(model, tiny, [example], temperature)
        for logprobs in others:
            cached = torch.tensor(done.logprobs)
            torch.testing.assert_close(logprobs[-len(done.ids) :], cached, atol=1e-4, rtol=0)


def test_samples_follow_their_seeds_and_not_the_batch(tiny):
    requests, decoding = requests_for(tiny), Decoding(20)
    together = ids_of(sample(tiny, requests, decoding))
    rows = []
    tiny.head.distribution = lambda *args: (
        rows.append(len(args[0])) or Head.distribution(tiny.head, *args)
    )
    for budget, most_rows in (1, 1), (150, 3):
        assert ids_of(sample(tiny, requests, decoding, budget)) == together
        assert max(rows) == most_rows
    assert len(set(together)) == len(together)


def test_placeholders_and_ids_beyond_the_tokenizer_are_never_drawn(tiny):
    tokenizer = tiny.codec.tokenizer
    names = ["<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    beyond = range(len(tokenizer), len(tiny.head.weight))
    forbidden = {*tokenizer.convert_tokens_to_ids(names), *beyond}
    assert beyond
    favour(tiny, forbidden, by=50)
    for decoding in Decoding(12), Decoding(12, greedy=True):
        drawn = {
            token for ids in ids_of(sample(tiny, requests_for(tiny), decoding)) for token in ids
        }
        assert drawn and not drawn & forbidden


def test_smolvlm_bans_every_token_that_frames_an_image(smolvlm):
    policy = policy_from(smolvlm)
    names = [
        "<image>",
        "<fake_token_around_image>",
        "<global-img>",
        "<row_1_col_1>",
        "<row_6_col_6>",
    ]
    logprobs = policy.head.distribution(torch.zeros(1, 576), torch.zeros(1), Decoding(1))[0]
    assert (logprobs[policy.codec.tokenizer.convert_tokens_to_ids(names)] == -torch.inf).all()
    assert logprobs.isinf().sum() == 3 + 36


def with_generation_config(source, folder, **settings):
    shutil.copytree(source, folder)
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return policy_from(folder)


def test_generation_config_changes_no_sample(tiny, tiny_folder, tmp_path):
    settings = {"do_sample": True, "top_k": 1, "repetition_penalty": 5.0, "temperature": 0.1}
    altered = with_generation_config(tiny_folder, tmp_path / "model", **settings)
    assert sample(altered, requests_for(altered), Decoding(16)) == sample(
        tiny, requests_for(tiny), Decoding(16)
    )


@pytest.mark.parametrize("stop", ["<|im_end|>", "<|endoftext|>"], ids=["eos", "second eos is pad"])
def test_a_response_ends_on_its_first_stop_token(tiny, tiny_folder, tmp_path, stop):
    tokenizer = tiny.codec.tokenizer
    stops = [tokenizer.eos_token_id, tokenizer.pad_token_id]
    policy = with_generation_config(tiny_folder, tmp_path / "model", eos_token_id=stops)
    favour(policy, [stop_id := tokenizer.convert_tokens_to_ids(stop)], by=50)
    (request,) = requests_for(policy, [()], QUESTIONS[:1])
    decoding = Decoding(max_new_tokens=9, min_new_tokens=3)
    ((done,),) = sample(policy, [request], decoding)
    assert done.ids[3:] == (stop_id,) and not done.cut_off
    trained = policy([Tree(request.prompt, [done.ids])], decoding)
    torch.testing.assert_close(trained, torch.tensor(done.logprobs), atol=1e-4, rtol=0)


def test_the_closing_tag_ends_a_response_however_it_is_spelt(tiny):
    (closer,) = tiny.codec.encode(">")
    favour(tiny, [closer], by=50)
    prefixes = [tiny.codec.encode(text) for text in ("B</answer", "B</other")]
    requests = requests_for(tiny, prefixes, QUESTIONS[:1])
    ((closed, unclosed),) = sample(tiny, requests, Decoding(20))
    assert (closed.ids, closed.cut_off) == ((closer,), False)
    assert (len(prefixes[1] + unclosed.ids), unclosed.cut_off) == (20, True)
    ((too_early, _),) = sample(tiny, requests, Decoding(20, min_new_tokens=len(prefixes[0]) + 2))
    assert len(prefixes[0] + too_early.ids) == 20


def test_one_prefill_for_a_group_and_no_work_for_finished_rows(tiny):
    favour(tiny, tiny.codec.stop_ids, by=4.5)
    tokens = []
    layer = tiny.model.get_decoder().layers[0]
    layer.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].size(1)))
    requests = requests_for(tiny, [()] * 8, QUESTIONS[:1])
    lengths = [len(ids) for ids in ids_of(sample(tiny, requests, Decoding(30)))]
    assert len(set(lengths)) > 1
    assert sum(tokens) == len(requests[0].prompt.ids) - 1 + sum(lengths)


def test_weights_are_cast_once_even_with_zero3s_linear(
    tiny_folder, monkeypatch, deepspeed_installed
):
    from deepspeed.runtime.zero.linear import zero3_linear_wrap

    policy = policy_from(tiny_folder, "model.dtype=bfloat16")
    weight = policy.model.get_decoder().layers[0].mlp.up_proj.weight

    def casts(tokens):
        with torch.profiler.profile(record_shapes=True) as profile:
            sample(policy, requests_for(policy, [()], QUESTIONS[:1]), Decoding(tokens, tokens))
        copies = (event for event in profile.events() if event.name == "aten::_to_copy")
        return sum(sorted(event.input_shapes[0]) == sorted(weight.shape) for event in copies)

    monkeypatch.setattr(torch.nn.functional, "linear", zero3_linear_wrap)
    assert casts(5) == casts(1) > 0
    assert torch.nn.functional.linear is zero3_linear_wrap
