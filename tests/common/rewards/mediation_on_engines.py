"""Mediation's terms under both engines. It runs in a process of its own, as vLLM needs."""

import sys

from common.assembly.engines import build_engine
from common.assembly.rewards import build_reward
from common.config.load import compose_config
from common.data.datasets import load_for_task
from common.models.loading import load_codec, load_policy
from common.models.prompt import Decoding
from common.rewards.term import StepContext
from common.sampling.transformers_engine import TransformersSampler
from tests.attacks import written_group

REASONINGS = (
    "The image shows a triangle with its sides marked. I solve for the missing one.",
    "The image shows a circle with a chord and a point at its center.",
    "The image shows two parallel lines, a square and some angles.",
)
TOLERANCE = 1e-3


def main(source, *overrides):
    config = compose_config([f"model.name={source}", "engine=vllm", "reward=mediation", *overrides])
    questions = load_for_task(config).train
    codec = load_codec(source, config.model, config.prompt)
    policy = load_policy(source, codec, config.model)
    groups = [written_group(one, codec, REASONINGS) for one in questions[:2]]

    def terms(engine):
        engine.wake()
        context = StepContext(1, 1, 0, engine, Decoding(config.rollout.max_new_tokens))
        judged = build_reward(config.reward, questions).judge(groups, context)
        return [verdict.record()["terms"] for verdicts in judged for verdict in verdicts]

    plain = terms(TransformersSampler(policy, config.engine.batch_tokens))
    fast = terms(build_engine(config, policy, questions))
    for name in "grounding", "reliance":
        values = [one[name] for one in plain]
        difference = max(abs(a - b[name]) for a, b in zip(values, fast, strict=True))
        print(name, values, "largest difference", difference)
        assert difference < TOLERANCE < 0.1 * (max(values) - min(values))


if __name__ == "__main__":
    main(*sys.argv[1:])
