"""The study of `task=eval`: a greedy response to each question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.data.question import Question
from common.evaluation.results import describe_results, summarize_predictions
from common.evaluation.rotation import rotations
from common.evaluation.study import Record, question_record
from common.models.codec import Codec
from common.sampling.rollout import answer_greedily
from common.sampling.sampler import Sampler


@dataclass(frozen=True)
class AccuracyStudy:
    max_new_tokens: int
    rotate_options: bool
    log_name: str = "predictions.jsonl"

    def count_records(self, question: Question) -> int:
        return len(self._forms(question))

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        forms = [self._forms(question) for question in questions]
        asked = [form for of_question in forms for form in of_question]
        graded = iter(answer_greedily(asked, codec, sampler, self.max_new_tokens, logprobs=False))

        def record(form: Question, rotation: int) -> Record:
            response, is_right = next(graded)
            return question_record(form) | {
                "rotation": rotation,
                "response": response.text,
                "tokens": len(response.ids),
                "cut_off": response.cut_off,
                "answer": response.answer,
                "correct": is_right,
            }

        return [[record(form, n) for n, form in enumerate(of_question)] for of_question in forms]

    def summarize(self, records: Sequence[Record]) -> Record:
        return summarize_predictions(records, self.rotate_options)

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        return describe_results(summary)

    def _forms(self, question: Question) -> list[Question]:
        return rotations(question) if self.rotate_options else [question]
