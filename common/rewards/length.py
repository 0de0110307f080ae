"""The terms that charge for a response's tokens, as a share of the limit on them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group


class _Charge(ABC):
    def judge(
        self, groups: Sequence[Group], context: StepContext | None
    ) -> list[list[Judgement]] | None:
        if context is None:
            return None
        limit = context.decoding.max_new_tokens
        return [
            [Judgement(self._value(len(response.ids), limit)) for response in group.responses]
            for group in groups
        ]

    @abstractmethod
    def _value(self, tokens: int, limit: int) -> float: ...


class Length(_Charge):
    """Every token costs the same, and a response of full length gets -1."""

    def _value(self, tokens: int, limit: int) -> float:
        return -tokens / limit


class Overlong(_Charge):
    """DAPO's soft penalty on a response that comes near the limit."""

    def _value(self, tokens: int, limit: int) -> float:
        return overlong(tokens, limit)


def overlong(tokens: int, limit: int) -> float:
    """0 up to four fifths of the limit, and from there in a line to -1."""
    return min(0.0, (4 * limit - 5 * tokens) / limit)
