"""The paper's models at their real sizes, counted with no weights."""

from functools import cache

import pytest

from common.config.load import compose_config
from common.planning.summary import describe_plan, plan_run

pytestmark = pytest.mark.slow

SMALL = "model=qwen2_5_vl_3b algorithm=grpo engine=vllm"
LORA = "model.lora.rank=16"
LARGE_LORA = f"model=qwen2_5_vl_7b algorithm=grpo {LORA} model.freeze_vision=true"


def config_of(command):
    return compose_config(["task=plan", *command.split()])


@cache
def plan(command):
    return plan_run(config_of(command))


def test_an_update_of_the_3b_keeps_an_h100_busy():
    sizes = "rollout.questions=2 rollout.samples=16 rollout.max_new_tokens=220"
    counted = plan(f"model=qwen2_5_vl_3b algorithm=rloo engine=vllm {sizes}")
    assert counted["trained_parameters"] == counted["parameters"] == 3_754_622_976
    assert counted["tokens"] > 9000 and counted["operations"] <= 16_000
    assert 0.3 <= counted["share_of_peak"] < 0.6
    assert counted["fits"] and 18 * 3.75 < counted["gpu_gb"]["peak"] <= 80


@pytest.mark.parametrize(
    ("command", "gb", "least_gb"),
    [
        (SMALL, 80, 18 * 3.75),
        (f"{SMALL} {LORA}", 24, 4 * 3.75),
        (f"{LARGE_LORA} engine=transformers", 24, 2 * 8.29),
        (f"{LARGE_LORA} engine=vllm", 48, 4 * 8.29),
        ("experiment=paper algorithm=grpo", 80, 40 + 20 * 8.29 / 8),
    ],
)
def test_the_usual_jobs_fit_their_cards(command, gb, least_gb):
    command = f"{command} task.gpu_gb={gb}"
    assert config_of(command).algorithm.kl.coef > 0
    counted = plan(command)
    assert counted["fits"] and least_gb < counted["gpu_gb"]["peak"] <= gb
    assert describe_plan(counted, config_of(command)).endswith(f"It fits {gb} GB.")


def test_the_papers_run_is_counted_for_eight_gpus():
    counted = plan("experiment=paper algorithm=grpo task.gpu_gb=80")
    assert (counted["gpus"], counted["parameters"]) == (8, 8_292_166_656)
    assert counted["checkpoint_gb"] == pytest.approx(12 * 8.292, rel=1e-3)
