"""Greedy accuracy on held-out questions, and in the lab how faithful the reasoning is."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from common.console import progress
from common.data.question import Question
from common.lab.checker import check_record, fault_rates
from common.models.answer_form import form_for
from common.models.codec import Codec
from common.parallel.world import World
from common.sampling.rollout import Response, answer_greedily
from common.sampling.sampler import Engine

# Bounds the images that are in memory at once.
QUESTIONS_AT_A_TIME = 128


@dataclass(frozen=True)
class Validator:
    questions: Sequence[Question]
    codec: Codec
    engine: Engine
    max_new_tokens: int
    world: World
    checks_reasoning: bool

    def __call__(self) -> tuple[dict[str, float], list[dict[str, object]]]:
        """The figures, and a record of each response whose reasoning was checked."""
        self.world.in_concert(self.engine.wake)
        # Graded where it was sampled, so that every worker has the same figures.
        graded = self.world.divide(self.questions, self._grade)
        responses = [response for response, _ in graded]
        forms = [form_for(self.codec.wording, question.options) for question in self.questions]
        figures = {
            "accuracy": fmean(is_right for _, is_right in graded),
            "format": fmean(form.is_kept(r.text) for form, r in zip(forms, responses, strict=True)),
            "unreadable": fmean(response.answer is None for response in responses),
            "cut_off": fmean(response.cut_off for response in responses),
        }
        if not self.checks_reasoning:
            return figures, []
        records = [
            check_record(question, response.text, response.answer)
            for question, response in zip(self.questions, responses, strict=True)
        ]
        return figures | fault_rates(records), records

    def _grade(self, questions: Sequence[Question]) -> list[tuple[Response, bool]]:
        graded = []
        starts = range(0, len(questions), QUESTIONS_AT_A_TIME)
        with (
            self.codec.reading_ahead(
                questions[n : n + QUESTIONS_AT_A_TIME] for n in starts
            ) as parts,
            progress("validation", len(questions), transient=True) as bar,
        ):
            for part in parts:
                graded += answer_greedily(
                    part, self.codec, self.engine, self.max_new_tokens, logprobs=False
                )
                bar.update(len(part))
        return graded
