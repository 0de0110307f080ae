"""The terms that look only at a response's answer and its tags."""

from collections.abc import Sequence

from common.data.question import Question
from common.grading.format import is_well_formatted
from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group


class Accuracy:
    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [_accuracy(response.answer, group.question) for response in group.responses]
            for group in groups
        ]


class Format:
    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [Judgement(float(is_well_formatted(response.text))) for response in group.responses]
            for group in groups
        ]


def _accuracy(answer: str | None, question: Question) -> Judgement:
    return Judgement(None if question.gold is None else float(question.is_right(answer)))
