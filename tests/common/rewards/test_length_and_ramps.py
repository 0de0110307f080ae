import pytest

from common.assembly.rewards import build_reward
from common.config.load import compose_config, read_config
from common.config.sections.reward import RampConfig
from common.models.prompt import Decoding
from common.reporting.run_payment import explain_reward
from common.rewards.term import StepContext
from tests.helpers import QUICK, group_of, read_jsonl, run_here


def test_dapo_alone_charges_the_last_fifth_of_the_limit():
    assert compose_config(["algorithm=gspo"]).reward.alpha["overlong"] == 0
    config = compose_config(["algorithm=dapo", "reward=outcome"]).reward
    group = group_of(["x" * length for length in (1, 16, 17, 19, 20)])
    (verdicts,) = build_reward(config, []).judge([group], StepContext(1, 1, 0, None, Decoding(20)))
    assert [verdict.reward for verdict in verdicts] == [0, 0, -0.25, -0.75, -1]
    line = verdicts[3].record() | {"tokens": 19, "answer": None}
    assert explain_reward(line, config).workings[-1].reason == "19 tokens, 95% of the limit"


def test_a_ramp_goes_in_a_line_and_then_stays():
    assert [RampConfig().factor(step, 5) for step in range(1, 6)] == [0, 0.25, 0.5, 0.75, 1]
    assert [RampConfig(2, 0, 3).factor(step, 5) for step in range(1, 6)] == [2, 1, 0, 0, 0]
    assert RampConfig().factor(1, 1) == 1


@pytest.mark.slow
def test_a_run_pays_logs_and_explains_the_alpha_of_each_step(tmp_path, warm_tiny):
    settings = "reward=outcome +reward.ramp.format.first=0.5 train.steps=3 train.eval_every=0"
    run = run_here(tmp_path, *QUICK, f"model.name={warm_tiny}", *settings.split(), page=True)
    assert [line["alpha/format"] for line in read_jsonl(run / "metrics.jsonl")] == [
        0.25,
        0.375,
        0.5,
    ]
    lines = read_jsonl(run / "rollouts" / "step_000002.jsonl")
    line = next(line for line in lines if line["terms"]["format"])
    assert line["reward"] == line["terms"]["accuracy"] + 0.375
    assert explain_reward(line, read_config(run / "config.yaml").reward).workings[1].weight == 0.375
    assert "Ramped weights" in (run / "report.html").read_text()
