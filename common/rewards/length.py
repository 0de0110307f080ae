"""DAPO's soft penalty on a response that comes near the limit on its tokens."""

from collections.abc import Sequence

from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group


class Overlong:
    def judge(
        self, groups: Sequence[Group], context: StepContext | None
    ) -> list[list[Judgement]] | None:
        if context is None:
            return None
        limit = context.decoding.max_new_tokens
        return [
            [Judgement(overlong(len(response.ids), limit)) for response in group.responses]
            for group in groups
        ]


def overlong(tokens: int, limit: int) -> float:
    """0 up to four fifths of the limit, and from there in a line to -1."""
    return min(0.0, (4 * limit - 5 * tokens) / limit)
