"""The terms that look only at a response's answer and its form."""

from collections.abc import Sequence

from common.data.question import Question
from common.rewards.term import NO_GOLD, Judgement, StepContext
from common.sampling.rollout import Group


class Accuracy:
    def obstacle(self, question: Question) -> str | None:
        return NO_GOLD if question.gold is None else None

    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [_accuracy(response.answer, group.question) for response in group.responses]
            for group in groups
        ]


class Format:
    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [Judgement(float(group.prompt.form.is_kept(r.text))) for r in group.responses]
            for group in groups
        ]


def _accuracy(answer: str | None, question: Question) -> Judgement:
    return Judgement(None if question.gold is None else float(question.is_right(answer)))
