import sys

import pytest

from common.config.load import compose_config
from common.config.messages import clear_errors
from common.errors import UserError


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("train.stpes=3", "train.stpes is not a setting. Did you mean train.steps?"),
        ("+train.stpes=3", "train.stpes is not a setting. Did you mean train.steps?"),
        ("+trian.steps=3", "trian is not a setting. Did you mean train?"),
        ("model=Qwen/Qwen2.5-VL-3B", "use model.name=Qwen/Qwen2.5-VL-3B"),
        ("dataset.kinds=colour", "Write dataset.kinds=[colour]"),
        ("parallel.workers=2", "need parallel=zero2 or parallel=zero3"),
        ("engine=vllm rollout.temperature=3", "outside vLLM's range"),
        ("modle=tiny", "Did you mean model?"),
        ("temperature=2", "Did you mean rollout.temperature?"),
        ("algorithm=ppo", "algorithm=ppo does not exist. Choose from cispo, dapo, dr_grpo"),
        ("train.steps", "train.steps"),
        ("train.steps=many", "train.steps=many cannot be used: it must be a valid integer"),
        ("train.steps=-1", "train.steps=-1"),
        ("train.lr=nan", "train.lr=nan cannot be used: it must be a finite number"),
        ("~train.lr", "train.lr is missing"),
        ("rollout=3", "rollout=3 replaces a whole section"),
        ("rollout.temperature=0", "rollout.temperature=0 cannot be used"),
        ("reward.scs.truncation_ratio=1.5", "truncation_ratio=1.5 cannot be used: it must be less"),
        ("reward.scs.resamples=1", "Use 2 or more"),
        ("reward.scs.resamples=few", "reward.scs.resamples=few"),
        ("reward.alpha.formt=1", "These are accuracy, format"),
        ("+reward.alpha.formt=1", "reward.alpha.formt weights no term"),
        ("reward.rlrr.patterns=verify", "Write reward.rlrr.patterns=[verify]"),
        ("reward.custom.mine=a.py:f", "+reward.custom.mine=file.py:function"),
        ("+reward.custom.format=a.py:f", "the name of a built-in term"),
        ("reward=outcome reward.alpha.accuracy=0 reward.alpha.format=0", "nothing to learn"),
        ("rollout.min_new_tokens=999", "above rollout.max_new_tokens"),
        ("train.batch_size=12", "multiple of rollout.samples=8"),
        ("algorithm=reinforce_pp rollout.samples=1 rollout.questions=1", "one response per step"),
        ("model.dtype=float16", "'float32' or 'bfloat16'"),
        ("model.name=./nowhere", "model.name=./nowhere is not a folder"),
        ("dataset=file", "needs dataset.path"),
        ("dataset=scs_mix dataset.paths.m3cot=nowhere", "dataset.paths.m3cot=nowhere is not a"),
        ("dataset=mmmu +dataset.gold_numbers=from_0", "only dataset=file"),
        ("dataset=geometry3k dataset.path=nowhere", "dataset.path=nowhere is not a folder"),
        ("dataset=geometry3k dataset.path=. +dataset.size=5", "only dataset=shapes"),
        ("dataset.path=.", "such as dataset=geometry3k"),
        ("dataset.kinds=[area]", "dataset.kinds=area cannot be used"),
        ("dataset.split=dev", "train, validation, test"),
        ("task=score", "needs input=FILE"),
        ("task=score input=nowhere", "input=nowhere is not a file"),
        ("task=score input=a(1).jsonl", "Quote a value"),
        ("rollout.top_p=0", "rollout.top_p=0 cannot be used"),
        ("rollout.top_k=1", "no choice to learn from"),
        ("train.betas=[0.9]", "train.betas=[0.9] cannot be used"),
        ("train.betas=[0.9,1]", "train.betas=1 cannot be used"),
        ("algorithm.loss=dapo", "Choose from ppo, gspo, cispo, or name a function"),
        ("algorithm.baseline=nowhere.py:f", "nowhere.py, which does not exist"),
        ("algorithm=dapo reward.alpha.accuracy=0", "term=accuracy is no term with a weight"),
        ("+reward.ramp.formt.steps=5", "reward.ramp.formt ramps no term"),
        ("+reward.ramp.format.step=5", "reward.ramp.format.step is not a setting"),
        ("reward.ramp.format.steps=5", "needs a plus: +reward.ramp.format.steps="),
        # A group of one has nothing to compare with.
        ("rollout.samples=1", "gives algorithm=rloo no group"),
        ("algorithm=gdpo rollout.samples=1", "gives algorithm=gdpo no group"),
        ("algorithm=grpo rollout.samples=1", "gives algorithm=grpo no group"),
    ],
)
def test_a_bad_setting_gets_a_message_that_names_it(overrides, words):
    with pytest.raises(SystemExit) as stopped, clear_errors():
        compose_config(overrides.split())
    assert words in stopped.value.code


@pytest.mark.parametrize(
    ("setting", "extra"), [("engine=vllm", "vllm"), ("parallel=zero3", "deepspeed")]
)
def test_a_missing_extra_is_named(setting, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(UserError, match=rf"{setting} needs the `{extra}` extra.*\.\[{extra}\]"):
        compose_config([setting])


def test_torchrun_without_zero_is_refused(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="Add parallel=zero2"):
        compose_config()
