"""No task ignores a setting that the user typed without saying so."""

import shlex
import sys
from dataclasses import fields

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import run
from common.config.load import compose_config
from common.errors import UserError
from tests.helpers import ROOT


@pytest.fixture
def warnings_of(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "run_task", lambda config: None)
    monkeypatch.setattr("common.launch.launching.run_apart", lambda config: None)
    (tmp_path / "in.jsonl").touch()

    def command(line):
        monkeypatch.setattr(sys, "argv", ["run.py", *line.split()])
        run.main()
        return [said for said in capsys.readouterr().out.splitlines() if "no effect" in said]

    return command


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("task=eval rollout.samples=4", "rollout.samples has no effect, since task.samples sets"),
        ("task=eval task.samples=2 rollout.samples=4", "task.samples sets"),
        (
            "task=eval rollout.top_k=4 rollout.temperature=0.7",
            "rollout.temperature have no effect, since task=eval takes one greedy response unless",
        ),
        ("task=eval algorithm=grpo reward=rlrr train.lr=1", "algorithm, reward, train.lr have"),
        ("task=eval seed=3", "seed has no effect"),
        ("task=eval +task.resamples=4", "task.resamples has"),
        ("task=probe rollout.samples=4", "rollout.samples has"),
        ("task=check engine=transformers", "engine has"),
        ("task=score input=in.jsonl model=tiny dataset.limit=3", "model, dataset.limit have"),
        ("task=report input=. seed=1", "seed has"),
        ("reward=outcome reward.scs.resamples=8", "reward.alpha.consistency is 0"),
        ("reward.rlrr.patterns=[verify]", "no term of RLRR has a weight"),
        ("algorithm=sft reward.alpha.format=1", "algorithm=sft"),
        ("algorithm=sft reward=rlrr", "reward has"),
        ("reward.scs.resamples=8 reward.terms.consistency.resamples=3", "takes its place"),
        ("task=eval train.warm_start.seed=1", "no warm start"),
        ("algorithm.clip=0.1 train.batch_size=16", "one update"),
        ("train.steps=2 train.epochs=2", "train.epochs has no effect"),
        ("model.lora.alpha=16", "model.lora.rank is 0"),
        ("algorithm.clip=0.1", "one update"),
        ("algorithm=gspo algorithm.clip_high=0.1", "one update"),
        ("algorithm=cispo algorithm.clip=0.1 train.rollout_epochs=2", "only algorithm.clip_high"),
        ("algorithm.kl.place=loss", "algorithm.kl.coef is 0"),
        ("algorithm=grpo algorithm.kl.place=loss algorithm.kl.estimator=k1", "always k3"),
        ("algorithm.dynamic_sampling.max_rounds=3", "term is null"),
        ("algorithm=sft train.rollout_epochs=2 algorithm.entropy_coef=1 rollout.top_k=5", "have"),
        ("reward=outcome +reward.ramp.consistency.steps=5", "reward.alpha.consistency is 0"),
        ("task=probe rollout.top_p=0.9", "rollout.top_p has"),
        ("+engine.gpu_share=0.3", "only engine=vllm"),
        ("-m task=probe seed=0,1 train.lr=1", "train.lr has"),
    ],
)
def test_a_setting_with_no_effect_is_named_once(warnings_of, line, warning):
    (said,) = warnings_of(line)
    assert warning in said


@pytest.mark.parametrize(
    "line",
    [
        "model=tiny algorithm=grpo algorithm.kl.estimator=k1 reward.scs.resamples=8 train.epochs=2",
        "task=eval model=tiny seed=1 dataset.limit=3 prompt=boxed parallel.workers=2 output_dir=x",
        "task=eval seed=1 model.name=owner/model-${seed} task.rotate_options=true",
        "task=probe rollout.temperature=0.7 task.resamples=8 seed=1",
        "task=eval rollout={max_new_tokens:5}",
        "algorithm=sft reward.strict_answers=true train.schedule=linear train.weight_decay=0.1",
        "algorithm=dapo algorithm.clip=0.1 train.rollout_epochs=2 +reward.ramp.overlong.steps=5",
        "task=plan experiment=paper train.lr=1 task.gpu_gb=24",
        "task=score input=in.jsonl reward=rlrr prompt=boxed",
        "-m task=probe,check task.name=probe,check rollout.temperature=0.7",
    ],
)
def test_settings_that_are_read_get_no_warning(warnings_of, line):
    assert warnings_of(line) == []


def test_each_tasks_keys_are_those_of_its_file():
    from common.config.sections.task import TaskConfig
    from common.config.unread import TASK_KEYS

    found = {}
    for file in ROOT.glob("conf/task/*.yaml"):
        written = yaml.safe_load(file.read_text())
        task = written.get("task", written)
        found.setdefault(task["name"], set()).update(task.keys() - {"name"})
    assert {task: set(keys) for task, keys in TASK_KEYS.items()} == {
        task: keys for task, keys in found.items() if keys
    }
    assert {"name"}.union(*found.values()) == {field.name for field in fields(TaskConfig)}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("task=eval task.resamples=4", "read only by task=probe"),
        ("engine.gpu_share=0.3", "no setting of the chosen engine"),
        ("dataset=mmmu dataset.size=5", "no setting of the chosen dataset"),
    ],
)
def test_a_key_of_another_choice_does_not_suggest_itself(line, words):
    from common.tasks.calling import compose_config

    with pytest.raises(UserError, match=words):
        compose_config(line)


@settings(max_examples=4)
@given(st.lists(st.text("a1 0_,'\"\\${}[]#/.-eé", min_size=1, max_size=6), min_size=100))
def test_an_override_that_we_suggest_gives_back_its_values(ids):
    from common.config.messages import list_override

    assert compose_config(
        shlex.split(list_override("dataset.leave_out", ids))
    ).dataset.leave_out == (tuple(ids))
