"""Greedy accuracy on held-out questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from common.data.question import Question
from common.grading.format import is_well_formatted
from common.models.codec import Codec
from common.parallel.world import World
from common.sampling.rollout import Response, answer_greedily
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
        # Graded where it was sampled, so that every worker has the same figures.
        graded = self.world.divide(self.questions, self._grade)
        responses = [response for response, _ in graded]
        return {
            "eval/accuracy": fmean(is_right for _, is_right in graded),
            "eval/format": fmean(is_well_formatted(response.text) for response in responses),
            "eval/unreadable": fmean(response.answer is None for response in responses),
            "eval/cut_off": fmean(response.cut_off for response in responses),
        }

    def _grade(self, questions: Sequence[Question]) -> list[tuple[Response, bool]]:
        graded = []
        with progress("validation", len(questions), transient=True) as bar:
            for start in range(0, len(questions), QUESTIONS_AT_A_TIME):
                part = questions[start : start + QUESTIONS_AT_A_TIME]
                graded += answer_greedily(part, self.codec, self.engine, self.max_new_tokens)
                bar.update(len(part))
        return graded
