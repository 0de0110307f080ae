"""What a reward term is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from common.data.question import Question
from common.models.prompt import Decoding
from common.sampling.rollout import Group
from common.sampling.sampler import Sampler

NO_GOLD = "there is no gold answer. Give each a `gold`"


@dataclass(frozen=True)
class StepContext:
    step: int
    steps: int
    seed: int
    """Derived from the run's seed and the step."""
    sampler: Sampler
    decoding: Decoding


@dataclass(frozen=True)
class Judgement:
    value: float | None
    """None where the term does not apply to the response, which then gets nothing from it."""
    details: Mapping[str, object] = field(default_factory=dict)
    """Added to the response's line in the rollouts."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Averaged over the step's responses for metrics.jsonl."""


class RewardTerm(Protocol):
    def judge(
        self, groups: Sequence[Group], context: StepContext | None
    ) -> Sequence[Sequence[Judgement]] | None:
        """A judgement for each response of each group.

        `task=score` has no policy and so no context. A term that needs one then returns None.
        """


@runtime_checkable
class Loadable(Protocol):
    """A term with a model of its own."""

    def load(self) -> None: ...


@runtime_checkable
class Demanding(Protocol):
    """A term that needs something of the data."""

    def obstacle(self, question: Question) -> str | None:
        """What keeps the term from doing its work on this question, for a warning."""
