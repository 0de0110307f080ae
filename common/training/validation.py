"""Greedy accuracy on held-out questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from common.data.question import Question
from common.grading.format import is_well_formatted
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.rollout import Response, roll_out
from common.sampling.sampler import Sampler
from common.tracking.console import progress

# Bounds the images that are in memory at once.
QUESTIONS_AT_A_TIME = 128


@dataclass(frozen=True)
class Validator:
    questions: Sequence[Question]
    codec: Codec
    sampler: Sampler
    max_new_tokens: int

    def __call__(self) -> dict[str, float]:
        decoding = Decoding(self.max_new_tokens, greedy=True)
        responses: list[Response] = []
        with progress("validation", len(self.questions), transient=True) as bar:
            for start in range(0, len(self.questions), QUESTIONS_AT_A_TIME):
                part = self.questions[start : start + QUESTIONS_AT_A_TIME]
                asked = [(question, self.codec.prompt(question)) for question in part]
                groups = roll_out(self.sampler, asked, samples=1, decoding=decoding, seed=0)
                responses += [group.responses[0] for group in groups]
                bar.update(len(part))
        pairs = zip(self.questions, responses, strict=True)
        return {
            "eval/accuracy": fmean(
                response.answer == question.gold for question, response in pairs
            ),
            "eval/format": fmean(is_well_formatted(response.text) for response in responses),
            "eval/unreadable": fmean(response.answer is None for response in responses),
            "eval/cut_off": fmean(response.cut_off for response in responses),
        }
