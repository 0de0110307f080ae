"""The terms that look only at a response's answer and its tags."""

from collections.abc import Sequence

from common.grading.format import is_well_formatted
from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group


class Accuracy:
    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [_accuracy(response.answer, group.question.gold) for response in group.responses]
            for group in groups
        ]


class Format:
    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [Judgement(float(is_well_formatted(response.text))) for response in group.responses]
            for group in groups
        ]


def _accuracy(answer: str | None, gold: str | None) -> Judgement:
    return Judgement(None if gold is None else float(answer == gold))
