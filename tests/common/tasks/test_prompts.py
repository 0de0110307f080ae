"""Whole tasks with a system turn, and with a template that opens or skips the think block."""

import re
from dataclasses import replace
from statistics import fmean
from unittest import mock

import pytest

from common.audit.pictures import load_pictures
from common.audit.sample import Evaluation
from common.config.load import read_config
from common.errors import UserError
from common.rewards.custom import CustomTerm
from common.sweeping.running import _check_finished
from tests.common.data.loading import png, read, write
from tests.helpers import QUICK, group_of, policy_from, read_jsonl, run_here
from tests.other_models import save_other
from tests.templates import with_template

ROW = {"question": "Colour?", "options": ["red", "blue"], "answer": "A", "image": "red.png"}
THINKING = "prompt.template_options.enable_thinking=true"


@pytest.fixture
def ask(tmp_path, tiny_folder):
    model = with_template(tiny_folder, tmp_path / "model", "qwen3_5_nothink")
    write(tmp_path / "red.png", png())

    def ask(name, *overrides, system="Be a pirate."):
        file = write(tmp_path / "q.jsonl", [ROW, ROW | {"system": system}])
        data = "dataset=file", f"dataset.path={file}", "rollout.max_new_tokens=2"
        return run_here(tmp_path / name, "model=tiny", f"model.name={model}", *data, *overrides)

    return ask


@pytest.mark.slow
def test_a_model_whose_template_opens_the_block_trains_as_any_other(tmp_path, tiny_folder, minilm):
    model = with_template(tiny_folder, tmp_path / "model", "qwen3_5_think")
    settings = "model=tiny", "reward=both", "prompt.system='Count with care.'"
    start = f"model.name={model}", "train.warm_start.steps=60", "train.steps=1"
    run = run_here(
        tmp_path / "run", *QUICK, *settings, *start, "rollout.temperature=0.3", page=True
    )
    rollouts = read_jsonl(saved := run / "rollouts" / "step_000001.jsonl")
    assert all(line["response"].startswith("<think>\n") for line in rollouts)
    assert fmean(line["response"].count("<think>") == 1 for line in rollouts) > 0.5
    assert fmean(line["terms"]["format"] > 0 for line in rollouts) > 0.5
    for line in rollouts:
        assert "<answer>" not in line["response"][: line["scs"]["kept_chars"]]
    scored = run_here(tmp_path / "score", "task=score", f"input={saved}", *settings)
    for line, again in zip(rollouts, read_jsonl(scored / "scores.jsonl"), strict=True):
        assert again["answer"] == line["answer"] and again["sentences"] == line["sentences"]
        assert again["terms"]["format"] == line["terms"]["format"]


@pytest.mark.parametrize("task", ["task=check", "task=eval", "train.steps=0"])
def test_an_empty_think_block_is_warned_of_once(ask, capsys, task):
    ask("run", task, "train.eval_every=0", "train.warm_start.steps=0")
    assert capsys.readouterr().out.count(f"{THINKING} turns thinking on") == 1


def test_a_model_that_is_asked_otherwise_than_it_was_trained_is_warned_of(ask, capsys):
    run = ask("run", THINKING, "train.steps=0", "train.eval_every=0", "train.warm_start.steps=0")
    ask("same", "task=check", f"model.name={run / 'final'}", THINKING)
    assert "was trained with" not in capsys.readouterr().out
    ask("other", "task=eval", f"model.name={run / 'final'}")
    assert (
        'trained with prompt.template_options={"enable_thinking": true}' in capsys.readouterr().out
    )


def test_a_changed_system_turn_is_changed_data_only_where_it_is_used(ask):
    for name in "true", "false":
        run = ask(name, "task=eval", THINKING, f"prompt.row_system={name}")
        assert read_jsonl(run / "predictions.jsonl")[0]["response"].startswith("<think>\n")
    ask("false", "task=eval", THINKING, system="Be a parrot.")
    with pytest.raises(UserError, match="questions have changed"):
        ask("true", "task=eval", THINKING, "prompt.row_system=true", system="Be a parrot.")
    with pytest.raises(UserError, match="enable_thinking"):
        ask("false", "task=eval")


def test_a_sweep_and_an_audit_read_the_rows_as_each_job_did(ask):
    runs = [ask(name, "task=eval", f"prompt.row_system={name}") for name in ("false", "true")]
    configs = [read_config(run / "config.yaml") for run in runs]
    _check_finished(configs)
    evaluation = mock.Mock(Evaluation, folder=runs[1], config=configs[1], predictions={})
    assert not load_pictures(evaluation, []).may_have_changed


def test_a_reward_function_that_takes_chats_gets_the_system_turn():
    group, seen = group_of(["A"]), []
    group = replace(group, prompt=replace(group.prompt, system="Be brief."))
    term = CustomTerm("own", lambda prompts: seen.extend(prompts) or [0], [group.question], True)
    term.judge([group], None)
    assert [turn["content"] for turn in seen[0]] == ["Be brief.", group.prompt.text]


def test_check_shows_the_system_turn_and_the_opening(ask, capsys):
    run = ask("run", "task=check", THINKING, "prompt.row_system=true", "train.eval_every=0")
    said = capsys.readouterr().out
    assert "system\nBe a pirate.<|im_end|>" in said and "assistant\n<think>\n\n" in said
    assert "Warning" not in said
    systems = [line.get("system") for line in read_jsonl(run / "questions.jsonl")]
    assert systems == [None, "Be a pirate."]


@pytest.mark.parametrize("name", ["llava_onevision", "mistral3", "glm4v"])
def test_check_shows_the_prompt_of_a_model_on_the_general_path(ask, tmp_path, capsys, name):
    model = f"model.name={save_other(name, tmp_path / name)}"
    ask("run", "task=check", model, "train.eval_every=0", "prompt.system=Brief.")
    shown = re.search(r"(?s)as the model gets it:\n(.*)\n\nTo train on", capsys.readouterr().out)[1]
    expanded, runs = re.subn(r"\[(\S+) x (\d+)\]", lambda run: run[1] * int(run[2]), shown)
    codec = policy_from(tmp_path / name, "prompt.system=Brief.").codec
    assert runs and "Brief." in shown
    assert codec.encode(expanded) == codec.prompt(read(tmp_path / "q.jsonl").questions[0]).ids
