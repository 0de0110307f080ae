import json
import math
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoProcessor

from common.assembly import preparation
from common.assembly import training as assembly
from common.config.load import compose_config
from common.errors import UserError
from common.models.packing import Tree
from common.models.probing import IMAGE_SIZES
from common.models.prompt import Decoding
from common.models.qwen2_5_vl import Qwen25VL
from common.tracking.run_folder import open_run_folder
from common.training.batching import Example
from common.training.validation import Validation, Validator
from tests.helpers import (
    QUICK,
    plain_logprobs,
    plain_model,
    policy_from,
    question,
    read_jsonl,
    read_summary,
    run_here,
    untimed,
)


@pytest.fixture
def train(warm_tiny, tmp_path):
    def train_with(*overrides, name="run"):
        return run_here(tmp_path / name, *QUICK, f"model.name={warm_tiny}", *overrides)

    return train_with


def weights(folder):
    return load_file(folder / "model.safetensors")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_writes_its_files_and_they_add_up(train, capsys):
    run = train("train.steps=3", "train.eval_every=2", "train.warm_start.steps=1")
    metrics, summary = read_jsonl(run / "metrics.jsonl"), read_summary(run)
    assert [(line["step"], "eval/accuracy" in line) for line in metrics] == [
        (1, False),
        (2, True),
        (3, True),
    ]
    assert {"loss", "grad_norm", "time/step", "time/rollout", "time/update"} < set(metrics[0])
    assert metrics[0]["sampler/logprob_gap"] < 1e-4
    accuracies = [summary["accuracy_before"], *(line["eval/accuracy"] for line in metrics[1:])]
    assert (summary["accuracy_after"], summary["best_accuracy"]) == (
        accuracies[-1],
        max(accuracies),
    )

    rows = read_jsonl(run / "rollouts" / "step_000001.jsonl")
    assert len(rows) == 12
    for row in rows:
        terms, scs = row["terms"], row["scs"]
        distinct = len(set(scs["answers"]) - {None}) + scs["answers"].count(None)
        assert terms["consistency"] == (4 - distinct) / 4
        assert terms["accuracy"] == (row["answer"] == row["gold"])
        paid = terms["accuracy"] + 0.5 * terms["format"] + 1.2 * terms["consistency"]
        others = [
            r["reward"] for r in rows if r["question_id"] == row["question_id"] and r is not row
        ]
        assert (row["reward"], row["score"]) == pytest.approx((paid, paid - sum(others) / 3))
        assert scs["kept_tokens"] <= 0.8 * row["tokens"] and len(scs["noise_levels"]) == 4
    assert metrics[0]["reward/total"] == pytest.approx(sum(row["reward"] for row in rows) / 12)

    assert json.loads((run / "environment.json").read_text())["packages"]["torch"]
    assert "${" not in (run / "config.yaml").read_text()
    printed = capsys.readouterr()
    assert str(run) in printed.out and "<think>" in printed.out and "left" in printed.err


def test_final_loads_in_plain_transformers_with_our_logprobs(train, warm_tiny):
    final = train() / "final"
    policy = policy_from(final)
    example = Example(policy.codec.prompt(question()), policy.codec.encode("<think>I count"))
    ours = policy([Tree(example.prompt, [example.ids])], Decoding(9))
    torch.testing.assert_close([ours], plain_logprobs(plain_model(final), policy, [example]))
    assert AutoProcessor.from_pretrained(final).image_processor.size.longest_edge == 84 * 84
    assert not torch.equal(weights(final)["lm_head.weight"], weights(warm_tiny)["lm_head.weight"])


@pytest.mark.slow
def test_best_is_the_model_of_the_best_validation(train, monkeypatch):
    accuracies = iter([0.2, 0.3, 0.6, 0.6, 0.1])
    monkeypatch.setattr(
        Validator, "validate", lambda _: Validation({"accuracy": next(accuracies), "format": 1})
    )
    run = train(
        "train.steps=4", "train.eval_every=1", "train.save_every=1", "train.keep_checkpoints=3"
    )
    assert (read_summary(run)["best_step"], read_summary(run)["accuracy_after"]) == (2, 0.1)
    torch.testing.assert_close(
        weights(run / "best"), weights(run / "checkpoints" / "step_000002"), atol=0, rtol=0
    )
    assert len(list(run.glob("checkpoints/*"))) == 3


def test_zero_turns_off_validation_and_checkpoints(train):
    run = train("train.eval_every=0", "train.save_every=0", "algorithm=grpo")
    assert not (run / "best").exists() and not (run / "checkpoints").exists()
    assert read_summary(run)["accuracy_after"] is None and (run / "final").exists()


@pytest.mark.slow
def test_results_follow_the_seed_and_not_the_batching(train):
    def responses(run):
        rows = read_jsonl(run / "rollouts" / "step_000002.jsonl")
        return [(row["response"], row["scs"]) for row in rows]

    split = train("engine.batch_tokens=1", "train.micro_batch_tokens=1", name="split")
    assert responses(train()) == responses(split) != responses(train("seed=1", name="other"))


def test_a_frozen_tower_encodes_each_clean_image_once(train, monkeypatch):
    encoded, encode = [], Qwen25VL.encode
    monkeypatch.setattr(Qwen25VL, "encode", lambda *args: encoded.extend(args[2]) or encode(*args))
    train("model.freeze_vision=true", "algorithm=grpo", "dataset.limit=3", "train.eval_every=1")
    assert len(encoded) == len(IMAGE_SIZES) + 3 + 8 + 2 * 3 * 4


@pytest.mark.parametrize(("coef", "loads"), [(0, 1), (0.1, 2)])
def test_a_reference_is_loaded_only_for_a_kl(train, monkeypatch, coef, loads):
    calls, load = [], assembly.load_policy
    monkeypatch.setattr(assembly, "load_policy", lambda *args: calls.append(1) or load(*args))
    first, second = untimed(train(f"algorithm.kl.coef={coef}", "train.warm_start.steps=2"))
    assert len(calls) == loads
    if coef:
        assert first["kl"] == 0 != second["kl"]


def test_a_batch_that_is_all_cut_off_warns_and_logs_true_lengths(train, capsys):
    (line, _) = untimed(train("rollout.max_new_tokens=3"))
    assert (line["response/tokens"], line["response/cut_off"]) == (3, 1)
    assert math.isfinite(line["loss"]) and math.isfinite(line["grad_norm"])
    assert "every response was cut off" in capsys.readouterr().out


def test_long_prompts_are_listed_before_step_one(train, capsys):
    run = train("rollout.max_prompt_tokens=89", "dataset.max_skipped=1")
    skipped = {row["id"] for row in read_jsonl(run / "skipped.jsonl")}
    asked = {row["question_id"] for file in run.glob("rollouts/*") for row in read_jsonl(file)}
    assert skipped and asked and not skipped & asked
    assert "rollout.max_prompt_tokens=89" in capsys.readouterr().out
    with pytest.raises(UserError, match="No question is left"):
        train("rollout.max_prompt_tokens=20", name="none")


@pytest.mark.slow
def test_epochs_and_the_papers_settings_at_a_small_size(train):
    small = "dataset=shapes", "engine=transformers", "parallel=single", "rollout.max_new_tokens=40"
    settings = "train.steps=null", "train.epochs=2", "train.batch_size=4", "dataset.limit=4"
    run = train("experiment=paper", "algorithm=grpo", "model.dtype=bfloat16", *small, *settings)
    assert [len(read_jsonl(file)) for file in sorted(run.glob("rollouts/*"))] == [12, 4, 12, 4]
    assert max(line["sampler/logprob_gap"] for line in untimed(run)) < 0.05


@pytest.mark.slow
def test_sft_lowers_the_loss_and_teaches_the_format(tmp_path):
    settings = "algorithm=sft", "train.steps=80", "train.lr=3e-3", "train.warm_start.steps=0"
    metrics = untimed(run_here(tmp_path, *QUICK, *settings, "train.eval_every=80"))
    assert metrics[0]["loss"] > 5 and metrics[-1]["loss"] < 1.5
    assert metrics[-1]["eval/format"] > 0.8 and not (tmp_path / "rollouts").exists()


def test_geometry3k_trains(train, shared_data):
    path = f"dataset.path={shared_data / 'geometry3k'}"
    run = train("dataset=geometry3k", path, "dataset.limit=6")
    rows = read_jsonl(run / "rollouts" / "step_000002.jsonl")
    assert len(rows) == 12 and rows[0]["question_id"].startswith("geometry3k/train/")


def test_nothing_in_a_used_folder_is_overwritten(train, capsys, tmp_path):
    run = train()
    before = contents(run)
    train()
    assert "This run has finished" in capsys.readouterr().out
    with pytest.raises(UserError, match=r"train\.lr: 0\.0003 then, 0\.1 now"):
        train("train.lr=0.1")
    rollouts = run / "rollouts" / "step_000001.jsonl"
    with pytest.raises(UserError, match="holds a run of task=train"):
        train("task=score", f"input={rollouts}")
    assert contents(run) == before

    scores = read_jsonl(train("task=score", f"input={rollouts}", name="scores") / "scores.jsonl")
    assert [row["answer"] for row in scores] == [row["answer"] for row in read_jsonl(rollouts)]

    shutil.copytree(run / "final", tmp_path / "theirs" / "final")
    with pytest.raises(UserError, match="no run of ours"):
        train(name="theirs")


def test_a_folder_in_use_or_of_a_newer_format_is_refused(train, tmp_path):
    config = compose_config([f"output_dir={tmp_path / 'run'}"])
    with open_run_folder(config), pytest.raises(UserError, match="Another run is using"):
        train()
    (tmp_path / "run" / "environment.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        train()


def test_a_run_that_failed_in_step_one_takes_the_settings_that_mend_it(train, tmp_path, capsys):
    code = (
        "def term(completions, trainer_state):\n"
        "    return [trainer_state.max_steps * len(c[0]['content']) for c in completions]"
    )
    (tmp_path / "mine.py").write_text(code)
    term = f"+reward.custom.mine={tmp_path}/mine.py:term"
    with pytest.raises(UserError, match="custom_messages"):
        train(term)
    run = train(term, "reward.custom_messages=true")
    row = read_jsonl(run / "rollouts" / "step_000001.jsonl")[0]
    assert row["terms"]["mine"] == 2 * len(row["response"])
    assert "reward file has changed" not in capsys.readouterr().out
    (tmp_path / "mine.py").write_text(code.replace("*", "+"))
    train(term, "reward.custom_messages=true")
    assert "reward file has changed" in capsys.readouterr().out


def test_a_model_of_ours_keeps_its_image_size(warm_tiny, tmp_path):
    assert compose_config([f"model.name={warm_tiny}"]).model.max_pixels == 84 * 84
    (tmp_path / "config.json").write_bytes((warm_tiny / "config.json").read_bytes())
    (tmp_path / "faithful_rl.json").write_text('{"format_version": 1, "max_pixels": 3136}')
    assert compose_config(["model=tiny", f"model.name={tmp_path}"]).model.max_pixels == 3136


def test_a_run_that_leaves_gpus_idle_says_how_to_use_them(train, monkeypatch, capsys):
    monkeypatch.setattr(
        preparation, "torch", SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: 8))
    )
    train("train.steps=0")
    assert "one of 8 GPUs. To use all: parallel=zero3" in capsys.readouterr().out
