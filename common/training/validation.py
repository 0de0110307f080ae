"""Greedy accuracy on held-out questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from common.data.question import Question
from common.grading.format import is_well_formatted
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.parallel.world import World
from common.sampling.rollout import Response, roll_out
from common.sampling.sampler import Engine
from common.tracking.console import progress

# Bounds the images that are in memory at once.
QUESTIONS_AT_A_TIME = 128


@dataclass(frozen=True)
class Validator:
    questions: Sequence[Question]
    codec: Codec
    engine: Engine
    max_new_tokens: int
    world: World

    def __call__(self) -> dict[str, float]:
        self.engine.wake()
        responses = self.world.divide(self.questions, self._respond)
        pairs = zip(self.questions, responses, strict=True)
        return {
            "eval/accuracy": fmean(
                response.answer == question.gold for question, response in pairs
            ),
            "eval/format": fmean(is_well_formatted(response.text) for response in responses),
            "eval/unreadable": fmean(response.answer is None for response in responses),
            "eval/cut_off": fmean(response.cut_off for response in responses),
        }

    def _respond(self, questions: Sequence[Question]) -> list[Response]:
        decoding = Decoding(self.max_new_tokens, greedy=True)
        responses: list[Response] = []
        with progress("validation", len(questions), transient=True) as bar:
            for start in range(0, len(questions), QUESTIONS_AT_A_TIME):
                part = questions[start : start + QUESTIONS_AT_A_TIME]
                asked = [(question, self.codec.prompt(question)) for question in part]
                groups = roll_out(self.engine, asked, samples=1, decoding=decoding, seed=0)
                responses += [group.responses[0] for group in groups]
                bar.update(len(part))
        return responses
