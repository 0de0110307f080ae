"""One step of each kind of training, as the loop calls it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch

from common.config.schema import Config
from common.data.question import Question
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.rewards.term import StepContext
from common.rewards.total import Reward
from common.sampling.rollout import roll_out
from common.sampling.sampler import Sampler
from common.seeding import derive_seed
from common.tracking.metrics import Stopwatch, rollout_metrics, rollout_records
from common.training.advantages import sequence_scores
from common.training.learner import Learner
from common.training.reinforce import Reinforcer
from common.training.schedule import Update
from common.training.supervised import imitate


@dataclass(frozen=True)
class StepResult:
    metrics: dict[str, float]
    rollouts: list[dict[str, object]] = field(default_factory=list)


class Step(Protocol):
    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult: ...


@dataclass(frozen=True)
class RLStep:
    config: Config
    codec: Codec
    sampler: Sampler
    decoding: Decoding
    reward: Reward
    reinforcer: Reinforcer

    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult:
        seed, watch = derive_seed(self.config.seed, step), Stopwatch()
        with watch.phase("rollout"):
            asked = [(question, self.codec.prompt(question)) for question in questions]
            groups = roll_out(self.sampler, asked, self.config.rollout.samples, self.decoding, seed)
        with watch.phase("reward"):
            verdicts = self.reward.judge(
                groups, StepContext(step, seed, self.sampler, self.decoding)
            )
        with watch.phase("update"):
            rewards = [[verdict.reward for verdict in of_group] for of_group in verdicts]
            rewards_QG = torch.tensor(rewards, dtype=torch.float64)
            scores_QG = sequence_scores(rewards_QG, self.config.algorithm.baseline)
            learned = self.reinforcer.learn(groups, scores_QG, updates)
        return StepResult(
            learned | rollout_metrics(groups, verdicts) | watch.metrics(),
            rollout_records(groups, verdicts, scores_QG.tolist()),
        )


@dataclass(frozen=True)
class SupervisedStep:
    learner: Learner

    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult:
        watch = Stopwatch()
        with watch.phase("update"):
            learned = imitate(self.learner, questions, updates)
        return StepResult(learned | watch.metrics())
