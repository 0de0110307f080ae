from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.assembly.screening import try_questions
from common.config.load import compose_config
from common.config.sections.dataset import ShapesPatterns
from common.data.datasets import Dataset
from common.data.puzzles import KINDS
from common.data.shapes import shapes_question
from common.models.loading import load_codec
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.training.supervised import demonstration
from tests.helpers import plain_inputs, question


def find_fault(codec, asked, max_prompt_tokens):
    tried, _ = try_questions(Dataset([asked], []), codec, max_prompt_tokens)
    return tried.skipped[0].reason if tried.skipped else None


def codec_of(source, max_pixels=50176):
    config = compose_config([f"model.max_pixels={max_pixels}"])
    return load_codec(str(source), config.model, config.prompt)


@pytest.fixture(scope="module")
def codec(tiny_folder):
    return codec_of(tiny_folder)


@pytest.mark.parametrize("source", ["tiny_folder", "smolvlm", "internvl", "smollm2"])
def test_prompt_ids_are_the_processors_own(request, source):
    codec = codec_of(request.getfixturevalue(source))
    for sizes in [], [(1, 1)], [(640, 480)], [(100, 37), (29, 300)], [(500, 1)]:
        prompt = codec.prompt(question(sizes=sizes))
        assert list(prompt.ids) == plain_inputs(codec, prompt)["input_ids"][0].tolist()


def test_a_prompt_too_long_only_with_its_image_tokens_is_refused(codec):
    asked = question(sizes=[(224, 224)])
    prompt = codec.prompt(asked)
    unexpanded = len(codec.chat_ids(prompt.text, images=1))
    assert len(prompt.ids) == unexpanded + 63
    assert f"has {unexpanded + 63} tokens" in find_fault(codec, asked, unexpanded + 62)
    assert find_fault(codec, asked, unexpanded + 63) is None


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (500, 1), (27, 27), (1, 20_000)])
def test_odd_image_sizes_run_through_the_model(tiny, size):
    prompt = tiny.codec.prompt(question(sizes=[size]))
    assert torch.isfinite(tiny([Tree(prompt, [(5, 6)])], Decoding(4))).all()


def test_text_that_would_act_as_a_placeholder_is_refused(codec):
    assert "<|image_pad|>" in find_fault(codec, question(text="See <|image_pad|>."), 1024)


def test_text_that_is_not_unicode_is_refused(codec):
    assert "surrogate" in find_fault(codec, question(text="Half an emoji: \ud83d"), 1024)


def test_an_unreadable_image_is_named(codec, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n")
    assert "cut.png" in find_fault(codec, replace(question(), images=(tmp_path / "cut.png",)), 1024)


@given(st.text())
def test_tiny_spells_any_text(codec, text):
    assert codec.decode(codec.encode(text)) == text


@pytest.mark.parametrize(("setting", "eliminate"), [("model=tiny", 0), ("experiment=lab", 1)])
def test_tiny_has_a_token_for_each_word_of_shapes(codec, setting, eliminate):
    longest = compose_config([setting]).rollout.max_new_tokens
    for number in range(100):
        asked = shapes_question(
            "train", number, list(KINDS), patterns=ShapesPatterns(1, eliminate, 1)
        )
        text = demonstration(asked)
        tokens = len(text.split()) + text.count(".") + text.count(":") + 5
        assert len(codec.encode(text)) == tokens <= longest


def test_only_a_closing_stop_token_is_hidden(codec):
    ids = codec.encode("A<|im_start|>B<|im_end|>")
    assert codec.decode(ids) == "A<|im_start|>B"
