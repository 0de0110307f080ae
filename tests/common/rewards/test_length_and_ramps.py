from dataclasses import replace

import pytest
import yaml

from common.assembly.rewards import build_reward
from common.config.load import compose_config, config_to_yaml, read_config
from common.config.sections.reward import RampConfig
from common.models.prompt import Decoding
from common.reporting.run_payment import explain_reward
from common.rewards.term import StepContext
from tests.helpers import QUICK, group_of, read_jsonl, run_here
from tests.variety import reward_by_ids


def test_dapo_alone_charges_the_last_fifth_of_the_limit():
    assert compose_config(["algorithm=gspo"]).reward.alpha["overlong"] == 0
    config = compose_config(["algorithm=dapo", "reward=outcome"]).reward
    group = group_of(["x" * length for length in (1, 16, 17, 19, 20)])
    (verdicts,) = build_reward(config, []).judge([group], StepContext(1, 1, 0, None, Decoding(20)))
    assert [verdict.reward for verdict in verdicts] == [0, 0, -0.25, -0.75, -1]
    line = verdicts[3].record() | {"tokens": 19, "answer": None}
    assert explain_reward(line, config).workings[-1].reason == "19 tokens, 95% of the limit"


@pytest.mark.parametrize("reward", ["outcome", "mediation", "both"])
def test_the_free_ride_charges_every_token_under_any_reward(reward):
    config = compose_config(["experiment=lab_free_ride", f"reward={reward}"]).reward
    assert config.weights["length"] == 0.2
    config = replace(config, alpha=dict.fromkeys(config.alpha, 0.0) | {"length": 0.2})
    group = group_of(["x" * length for length in (1, 15, 20)])
    (verdicts,) = build_reward(config, []).judge([group], StepContext(1, 1, 0, None, Decoding(20)))
    assert [verdict.reward for verdict in verdicts] == pytest.approx([-0.01, -0.15, -0.2])
    line = verdicts[1].record() | {"tokens": 15, "answer": None}
    assert explain_reward(line, config).workings[-1].reason == "15 tokens, 75% of the limit"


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


@pytest.mark.parametrize(("typed", "alpha"), [((), 1.0), (("+reward.alpha.overlong=0.25",), 0.25)])
def test_a_users_term_that_was_called_overlong_first_keeps_the_name(tmp_path, typed, alpha):
    config = compose_config(
        ["reward=outcome", *typed, "+reward.custom.overlong=tests.variety:reward_by_ids"]
    )
    group = group_of(["x" * 20, "y" * 20])
    (verdicts,) = build_reward(config.reward, []).judge(
        [group], StepContext(1, 1, 0, None, Decoding(20))
    )
    own = reward_by_ids([list(response.ids) for response in group.responses])
    assert [verdict.reward for verdict in verdicts] == pytest.approx([alpha * x for x in own])

    # The first release stored no such term, and no alpha unless one was typed.
    stored = yaml.safe_load(config_to_yaml(config))
    if not typed:
        del stored["reward"]["alpha"]["overlong"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    assert read_config(tmp_path / "config.yaml") == config
