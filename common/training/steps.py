"""One step of each kind of training, as the loop calls it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch

from common.config.parts import StepSettings
from common.data.question import Question
from common.memory.shortage import OutOfMemory, memory_for
from common.models.codec import Codec
from common.models.prompt import Decoding, Prompt
from common.parallel.world import World
from common.rewards.custom import TrainerState
from common.rewards.term import StepContext
from common.rewards.total import Reward
from common.sampling.rollout import Group, Response, roll_out
from common.sampling.sampler import Engine
from common.seeding import derive_seed
from common.tracking.metrics import Stopwatch, rollout_metrics, rollout_records
from common.training.advantages import sequence_scores
from common.training.attempt import Attempt
from common.training.learner import Learner
from common.training.reinforce import Reinforcer
from common.training.schedule import Update
from common.training.supervised import demonstration_ids, imitate


@dataclass(frozen=True)
class StepResult:
    metrics: dict[str, float]
    rollouts: list[dict[str, object]] = field(default_factory=list)
    survived: OutOfMemory | None = None
    """The step was finished in spite of this, only so that it can be saved."""
    clipped: float = 0.0
    """The share of the scores that the limit changed."""


class Step(Protocol):
    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult: ...


@dataclass(frozen=True)
class RLStep:
    config: StepSettings
    codec: Codec
    engine: Engine
    decoding: Decoding
    reward: Reward
    reinforcer: Reinforcer
    world: World
    steps: int

    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult:
        seed = derive_seed(self.config.seed, step)
        context = StepContext(step, self.steps, seed, self.engine, self.decoding)
        watch, attempt = Stopwatch(), Attempt()
        with memory_for("sampling"), watch.phase("sync"):
            self.world.in_concert(self.engine.wake)
        with memory_for("sampling"), watch.phase("rollout"):
            asked = list(zip(questions, _prompts(self.codec, questions, self.world), strict=True))
            responses = self.world.divide(asked, lambda share: self._respond(share, context))
            groups = [Group(*pair, given) for pair, given in zip(asked, responses, strict=True)]
        with memory_for("computing rewards"), watch.phase("reward"):
            verdicts = self.world.divide(groups, lambda share: self.reward.judge(share, context))
        with attempt.watched():
            with watch.phase("update"):
                self.engine.sleep()
                rewards = [[verdict.reward for verdict in of_group] for of_group in verdicts]
                rewards_QG = torch.tensor(rewards, dtype=torch.float64)
                baseline = self.config.algorithm.baseline
                scores_QG = sequence_scores(rewards_QG, baseline)
                clipped_QG = scores_QG != sequence_scores(rewards_QG, baseline, math.inf)
                learned = self.reinforcer.learn(groups, scores_QG, updates, attempt)
            tokens = sum(len(response.ids) for group in groups for response in group.responses)
            return StepResult(
                learned | rollout_metrics(groups, verdicts) | watch.metrics(tokens),
                rollout_records(
                    groups,
                    verdicts,
                    scores_QG.tolist(),
                    self._state(context),
                    self.reward.dataset_columns,
                ),
                attempt.survived,
                clipped_QG.double().mean().item(),
            )

    def _state(self, context: StepContext) -> TrainerState | None:
        return TrainerState.of(context) if self.reward.has_users_terms else None

    def _respond(
        self, asked: Sequence[tuple[Question, Prompt]], context: StepContext
    ) -> list[Sequence[Response]]:
        """Only the responses travel between workers, since each has the images already."""
        # The update needs them too, so they are processed while the sampler works.
        self.codec.prefetch(prompt for _, prompt in asked)
        groups = roll_out(
            self.engine, asked, self.config.rollout.samples, self.decoding, context.seed
        )
        return [group.responses for group in groups]


@dataclass(frozen=True)
class SupervisedStep:
    learner: Learner
    engine: Engine

    def __call__(
        self, step: int, questions: Sequence[Question], updates: Sequence[Update]
    ) -> StepResult:
        watch, attempt, codec = Stopwatch(), Attempt(), self.learner.backend.policy.codec
        with attempt.watched():
            with watch.phase("update"):
                self.engine.sleep()
                prompts = _prompts(codec, questions, self.learner.world)
                learned = imitate(self.learner, questions, updates, attempt, prompts)
            tokens = sum(len(demonstration_ids(codec, question)) for question in questions)
            return StepResult(learned | watch.metrics(tokens), survived=attempt.survived)


def _prompts(codec: Codec, questions: Sequence[Question], world: World) -> list[Prompt]:
    """Each worker builds them all, and all hear of a picture that one cannot read."""
    prompts: list[Prompt] = []
    world.together(lambda: prompts.extend(map(codec.prompt, questions)))
    return prompts
