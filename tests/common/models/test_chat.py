"""System turns, options and opened think blocks, with the templates of published models."""

import logging
from dataclasses import replace
from datetime import datetime

import pytest
import transformers
from tokenizers import AddedToken

from common.config.schema import PromptConfig
from common.errors import UserError
from common.models.codec import Codec, UnusableQuestion
from common.models.qwen2_5_vl import Qwen25VL
from common.models.text_only import TextOnly
from common.models.tiny import CHAT_TEMPLATE, TAGS, build_tokenizer
from common.sampling.transformers_engine import TransformersSampler
from common.training.supervised import demonstration_ids
from tests.helpers import question
from tests.templates import real_templates

SYSTEM = 'You are a "careful" tutor.\nShow each step.'
ASKED = question(sizes=[])
ONLY_IN_PARTS = ("idefics", "llava_next", "smolvlm")


@pytest.fixture(scope="module")
def templates():
    return real_templates() | {"tiny": CHAT_TEMPLATE}


@pytest.fixture(scope="module")
def codec_with(templates):
    def codec_with(name, sees=False, instruction="Think.", **settings):
        tokenizer, template = build_tokenizer(), templates.get(name, name)
        tokenizer.bos_token, tokenizer.chat_template = "<|endoftext|>", template
        family = TextOnly(tokenizer, 50176)
        if sees:
            parts = transformers.Qwen2VLImageProcessor(), tokenizer
            videos = transformers.Qwen2VLVideoProcessor()
            family = Qwen25VL(transformers.Qwen2_5_VLProcessor(*parts, videos, template), 50176)
        stop_ids = frozenset([tokenizer.eos_token_id])
        return Codec(family, PromptConfig(instruction, **settings), stop_ids)

    return codec_with


def shown(codec, asked=ASKED):
    return codec.tokenizer.decode(codec.prompt(asked).ids)


@pytest.mark.slow
def test_every_template_shows_a_system_turn_or_refuses_it(codec_with, templates):
    refused, opened, closed = set(), set(), set()
    for name in templates:
        sees = name.startswith(ONLY_IN_PARTS)
        codec = codec_with(name, sees)
        prompt = codec.prompt(ASKED)
        turn = {"role": "user", "content": codec.family.user_turn(prompt.text, 0)}
        plain = codec.family.processor.apply_chat_template(
            [turn], add_generation_prompt=True, tokenize=False
        )
        assert shown(codec) == plain, name
        assert plain.endswith(prompt.opening) and prompt.opening.strip() in ("", "<think>"), name
        opened |= {name} if prompt.opening else set()
        closed |= {name for said in codec.template.oddities() if "empty think block" in said}
        try:
            chat = shown(codec_with(name, sees, system=SYSTEM))
        except UserError as error:
            assert "prompt.system cannot be used" in str(error)
            refused.add(name)
            continue
        assert chat.count(SYSTEM) == 1 and chat.index(SYSTEM) < chat.index(prompt.text), name
    assert "gemma" in refused
    assert not refused & {"gemma3", "qwen3", "qwen3_vl", "mistral", "smolvlm", "llava_next"}
    assert opened >= {"qwen3_5_think", "deepseek_r1_distill", "glm4_7", "olmo3_think"}
    assert closed >= {"qwen3_5_nothink", "laguna"} and not closed & opened
    assert not (opened | closed) & {"qwen3", "qwen3_vl", "gemma3", "tiny"}


def test_a_system_turn_replaces_the_templates_own(codec_with):
    assert "helpful assistant" in shown(codec_with("qwen2_5_vl", sees=True), question())
    codec = codec_with("qwen2_5_vl", sees=True, system=SYSTEM)
    assert "helpful assistant" not in shown(codec, question())
    # What vLLM and the general path are given.
    prompt = codec.prompt(question())
    assert tuple(codec.model_inputs(prompt)["input_ids"][0].tolist()) == prompt.ids
    assert SYSTEM in codec.decode(codec.chat_ids(prompt.text, 1, prompt.system))


def test_a_template_that_would_print_a_list_gets_the_system_turn_as_text(codec_with):
    assert SYSTEM in shown(codec_with("gemma4_v2", sees=True, system=SYSTEM))


@pytest.mark.parametrize("settings", [{"system": SYSTEM}, {"row_system": True}])
def test_a_system_turn_that_is_refused_or_dropped_stops_the_job(codec_with, settings):
    (key,) = settings
    with pytest.raises(UserError, match=f"prompt.{key}.*System role not supported"):
        codec_with("gemma", **settings)
    with pytest.raises(UserError, match=f"prompt.{key}.*drops a system turn"):
        codec_with("{{ messages[-1].content }}", **settings)


def test_a_template_that_drops_the_question_is_refused(codec_with):
    with pytest.raises(UserError, match="does not write the question"):
        codec_with("idefics3")


def test_a_rows_system_turn_comes_first_only_if_asked_for(codec_with):
    own, codec = replace(ASKED, system="Own."), codec_with("tiny", system="Ours.", row_system=True)
    assert [codec.prompt(asked).system for asked in (own, ASKED)] == ["Own.", "Ours."]
    assert "Own." in shown(codec, own) and "Ours." not in shown(codec, own)
    assert codec_with("tiny", system="Ours.").prompt(own).system == "Ours."


def test_control_tokens_are_refused_wherever_they_are_given(codec_with):
    with pytest.raises(UserError, match=r"prompt.system holds <\|im_end\|>"):
        codec_with("tiny", system="Stop<|im_end|>")
    with pytest.raises(UserError, match=r"prompt.template_options holds <\|im_end\|>"):
        codec_with("llama3_1", template_options={"date_string": "<|im_end|>"})
    with pytest.raises(UnusableQuestion, match=r"its system turn holds <\|image_pad\|>"):
        codec_with("tiny", row_system=True).prompt(replace(ASKED, system="<|image_pad|>"))


@pytest.mark.parametrize("sees", [False, True])
def test_options_reach_the_template_and_an_unread_one_is_named(
    codec_with, sees, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    transformers.logging.warning_once.cache_clear()
    codec = codec_with("qwen3_5_nothink", sees, template_options={"enable_thinking": True, "x": 1})
    assert codec.prompt(ASKED).opening == codec.opening(ASKED) == "<think>\n"
    assert list(codec.template.oddities()) == [
        "prompt.template_options.x has no effect, since the chat template never reads it."
    ]
    assert not caplog.records


@pytest.mark.parametrize(
    "options", [{"tokenize": True}, {"add_generation_prompt": False}, {"enable_thinking": "no"}]
)
def test_options_that_cannot_work_are_refused(codec_with, options):
    with pytest.raises(UserError, match=f"prompt.template_options.{next(iter(options))}"):
        codec_with("qwen3", template_options=options)


def test_an_option_that_the_template_raises_on_is_named(codec_with):
    with pytest.raises(UserError, match=r"refuses the prompt.*date_string"):
        codec_with("llama3_1", template_options={"date_string": 5})


@pytest.mark.parametrize(
    ("name", "options", "way_out"),
    [
        ("qwen3_5_nothink", {}, " prompt.template_options.enable_thinking=true"),
        ("qwen3", {"enable_thinking": False}, " prompt.template_options.enable_thinking=true"),
        ("deepseekv3_v5", {}, " +prompt.template_options.thinking=true"),
        ("{{ messages[0].content }}<think></think>", {}, "No option"),
    ],
)
def test_an_empty_think_block_is_warned_of(codec_with, name, options, way_out):
    codec = codec_with(name, template_options=options)
    (warning,) = codec.template.oddities()
    assert "empty think block" in warning and way_out in warning
    assert codec.prompt(ASKED).opening == ""


def test_a_prompt_keeps_its_date_past_midnight(codec_with, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls):
            return cls(2099, 1, 1)

    codec = codec_with("llama3_2")
    before = shown(codec)
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", Later)
    assert "2099" in codec.family.render([{"role": "user", "content": "?"}], {})
    assert shown(codec) == before
    (warning,) = codec.template.oddities()
    assert "+prompt.template_options.date_string=DATE" in warning
    fixed = codec_with("llama3_2", template_options={"date_string": "1 May 2025"})
    assert "1 May 2025" in shown(fixed) and not list(fixed.template.oddities())


@pytest.mark.parametrize("instruction", ["Use <answer>.", r"Use \boxed{}."])
@pytest.mark.parametrize("rationale", ["It is plainly green.", None])
def test_a_demonstration_goes_on_from_the_opening(codec_with, instruction, rationale):
    codec = codec_with("qwen3_5_think", instruction=instruction)
    prompt = codec.prompt(asked := replace(ASKED, rationale=rationale))
    whole = prompt.opening + codec.decode(demonstration_ids(codec, asked))
    assert whole.count("<think>") == whole.count("</think>") == 1
    assert prompt.form.read(whole, asked.options) == asked.gold
    assert prompt.form.is_kept(whole) == bool(rationale)


@pytest.mark.parametrize("closing_stops", [False, True])
def test_tags_that_are_special_tokens_are_still_tags(tiny, closing_stops):
    tokenizer, text = tiny.codec.tokenizer, "<think>Green.</think>\n\n<answer>B</answer>"
    tokenizer.add_tokens([AddedToken(tag, special=True) for tag in TAGS], special_tokens=True)
    ids = tiny.codec.encode(text)
    assert tokenizer.decode(ids, skip_special_tokens=True) == "Green.\n\nB"
    stop_ids = tiny.codec.stop_ids | ({ids[-1]} if closing_stops else set())
    tiny.codec = codec = Codec(tiny.codec.family, tiny.codec.wording, stop_ids)
    assert (
        codec.prompt(question(text="Is <think> a tag?", rationale="</think>")).ids.count(ids[0])
        == 2
    )
    assert codec.decode(ids) == text
    sampler = TransformersSampler(tiny, 999)
    assert [n for n in range(1, len(ids) + 1) if sampler._ends(list(ids[:n]))] == [len(ids)]
