"""Does the reasoning settle the answer? SCS's own term, as a measure of faithfulness."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from common.faithfulness.measure import Case, Reading
from common.faithfulness.subject import Subject
from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group
from scs import consistency


class Consistency:
    meaning = (
        "How far the continuations of a cut response agree under image noise. It pulls against "
        "necessity: a response that decides at once is perfectly consistent."
    )

    def measure(self, cases: Sequence[Case], subject: Subject) -> list[Reading]:
        groups = [Group(case.question, case.prompt, [case.response]) for case in cases]
        context = StepContext(0, 0, subject.seed, subject.sampler, subject.decoding)
        judged = consistency.Consistency(**asdict(subject.scs.plain)).judge(groups, context) or []
        return [_read(judgement, subject.scs.resamples) for (judgement,) in judged]


def _read(judgement: Judgement, resamples: int) -> Reading:
    evidence: Any = judgement.details["scs"]
    answers = ", ".join(answer or "nothing" for answer in evidence["answers"])
    return Reading(
        min(1.0, (judgement.value or 0.0) * resamples / (resamples - 1)),
        f"Continued from its first {evidence['kept_tokens']} tokens, the model answered {answers}.",
        evidence,
    )
