"""One step of each kind of training, as the loop calls it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Protocol

import torch
from torch import Tensor

from common.config.parts import StepSettings
from common.data.question import Question
from common.memory.shortage import OutOfMemory, memory_for
from common.models.codec import Codec
from common.models.prompt import Decoding, Prompt
from common.parallel.world import World
from common.rewards.custom import TrainerState
from common.rewards.term import StepContext
from common.rewards.total import Judged, Reward, Verdict
from common.sampling.rollout import Group, Response, roll_out
from common.sampling.sampler import Engine
from common.seeding import derive_seed
from common.tracking.metrics import Stopwatch, rollout_metrics, rollout_records
from common.training.advantages import MAX_SCORE, Rewards
from common.training.attempt import Attempt
from common.training.custom import find_baseline
from common.training.dynamic_sampling import Filled, JudgedGroup, fill_step
from common.training.learner import Learner
from common.training.reinforce import Reinforcer
from common.training.schedule import Schedule, Update
from common.training.supervised import demonstration_ids, imitate


@dataclass(frozen=True)
class StepResult:
    metrics: dict[str, float]
    rollouts: list[dict[str, object]] = field(default_factory=list)
    survived: OutOfMemory | None = None
    """The step was finished in spite of this, only so that it can be saved."""
    clipped: float = 0.0
    """The share of the scores that the limit changed."""
    questions: Sequence[Question] = ()
    """Those of the rollouts."""
    rounds: int = 1
    """The batches of questions that it took."""


@dataclass(frozen=True)
class Supply:
    """What a step needs in order to choose its own questions."""

    batches: Iterable[Sequence[Question]]
    """Those that follow its own. What it does not take is left for the next step."""
    schedule: Schedule


class Step(Protocol):
    def __call__(
        self,
        step: int,
        questions: Sequence[Question],
        updates: Sequence[Update],
        supply: Supply | None = None,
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
        self,
        step: int,
        questions: Sequence[Question],
        updates: Sequence[Update],
        supply: Supply | None = None,
    ) -> StepResult:
        seed = derive_seed(self.config.seed, step)
        context = StepContext(step, self.steps, seed, self.engine, self.decoding)
        watch, attempt, filled = Stopwatch(), Attempt(), None
        with memory_for("sampling"), watch.phase("sync"):
            self.world.in_concert(self.engine.wake)
        if supply and (term := self.config.algorithm.dynamic_sampling.term):
            sample = partial(self._sample_round, term, context, watch)
            size = supply.schedule.questions_per_step
            filled = fill_step(chain([questions], supply.batches), size, term, sample)
            groups = [group for group, _ in filled.kept]
            known = {term: [judgements for _, judgements in filled.kept]}
            updates = supply.schedule.updates(step, len(groups))
        else:
            groups, known = self._sample(questions, context, watch), {}
        with memory_for("computing rewards"), watch.phase("reward"):
            verdicts = self._judge(groups, known, context)
        with attempt.watched():
            with watch.phase("update"):
                self.engine.sleep()
                free_QG = self._score(verdicts, filled)
                scores_QG = free_QG.clamp(-MAX_SCORE, MAX_SCORE)
                learned = self.reinforcer.learn(groups, scores_QG, updates, attempt)
            metrics = learned | rollout_metrics(groups, verdicts)
            tokens = sum(len(response.ids) for group in groups for response in group.responses)
            if filled:
                metrics, tokens = metrics | filled.metrics, filled.tokens
            return StepResult(
                metrics | watch.metrics(tokens),
                rollout_records(
                    groups,
                    verdicts,
                    scores_QG.tolist(),
                    self._state(context),
                    self.reward.dataset_columns,
                ),
                attempt.survived,
                (scores_QG != free_QG).double().mean().item(),
                [group.question for group in groups],
                filled.rounds if filled else 1,
            )

    def _sample(
        self, questions: Sequence[Question], context: StepContext, watch: Stopwatch
    ) -> list[Group]:
        with memory_for("sampling"), watch.phase("rollout"):
            asked = list(zip(questions, _prompts(self.codec, questions, self.world), strict=True))
            responses = self.world.divide(asked, lambda share: self._respond(share, context))
            return [Group(*pair, given) for pair, given in zip(asked, responses, strict=True)]

    def _sample_round(
        self,
        term: str,
        context: StepContext,
        watch: Stopwatch,
        questions: Sequence[Question],
        number: int,
    ) -> list[JudgedGroup]:
        if number:
            # A question that comes again must get other responses.
            context = replace(context, seed=derive_seed(context.seed, number, "round"))
        groups = self._sample(questions, context, watch)
        with memory_for("computing rewards"), watch.phase("reward"):
            judged = self.world.divide(groups, lambda own: self.reward.judge_by(term, own, context))
        return list(zip(groups, judged, strict=True))

    def _judge(
        self, groups: Sequence[Group], known: Mapping[str, Judged], context: StepContext
    ) -> list[list[Verdict]]:
        own = {name: self.world.share(judged) for name, judged in known.items()}
        return self.world.divide(groups, lambda share: self.reward.judge(share, context, own))

    def _score(self, verdicts: Sequence[Sequence[Verdict]], filled: Filled | None) -> Tensor:
        rewards = _rewards(verdicts, self.reward.alphas)
        if filled and filled.is_empty:
            return torch.zeros_like(rewards.total_QG)
        # On one worker, since a user's function need not give the same scores twice.
        return self.world.on_main(lambda: self._baseline(rewards))

    @cached_property
    def _baseline(self) -> Callable[[Rewards], Tensor]:
        return find_baseline(self.config.algorithm.baseline)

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
        self,
        step: int,
        questions: Sequence[Question],
        updates: Sequence[Update],
        supply: Supply | None = None,
    ) -> StepResult:
        watch, attempt, codec = Stopwatch(), Attempt(), self.learner.backend.policy.codec
        with attempt.watched():
            with watch.phase("update"):
                self.engine.sleep()
                prompts = _prompts(codec, questions, self.learner.world)
                learned = imitate(self.learner, questions, updates, attempt, prompts)
            tokens = sum(len(demonstration_ids(codec, question)) for question in questions)
            return StepResult(learned | watch.metrics(tokens), survived=attempt.survived)


def _rewards(verdicts: Sequence[Sequence[Verdict]], alphas: Mapping[str, float]) -> Rewards:
    def table(read: Callable[[Verdict], float]) -> Tensor:
        return torch.tensor([list(map(read, group)) for group in verdicts], dtype=torch.float64)

    def value(name: str, verdict: Verdict) -> float:
        judged = verdict.judgements.get(name)
        return math.nan if judged is None or judged.value is None else judged.value

    terms = {name: table(partial(value, name)) for name in alphas}
    return Rewards(
        table(lambda verdict: verdict.reward), terms, {**alphas, **verdicts[0][0].ramped}
    )


def _prompts(codec: Codec, questions: Sequence[Question], world: World) -> list[Prompt]:
    """Each worker builds them all, and all hear of a picture that one cannot read."""
    prompts: list[Prompt] = []
    world.together(lambda: prompts.extend(map(codec.prompt, questions)))
    return prompts
