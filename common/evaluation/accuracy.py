"""The study of `task=eval`: a greedy response to each question, or several sampled ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from common.config.schema import RolloutConfig
from common.config.sections.task import TaskConfig
from common.data.question import Question
from common.evaluation.columns import group_by_columns
from common.evaluation.results import describe_results, summarize_group, summarize_predictions
from common.evaluation.rotation import rotations
from common.evaluation.study import Record, question_record
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.rollout import roll_out
from common.sampling.sampler import Sampler
from common.seeding import derive_seed


@dataclass(frozen=True)
class Reply:
    """What an evaluation keeps of a response, whoever gave it."""

    text: str
    answer: str | None
    cut_off: bool
    tokens: int | None
    """None where a server does not count them."""
    refusal: str = ""
    """Why a server would not answer."""


Respond = Callable[[Sequence[Question], int, Decoding, int], Sequence[Sequence[Reply]]]
"""Given questions, a number of samples, a decoding and a seed: that many replies to each.

A reply's draws must follow from the seed, the question's id and the sample's number alone.
"""


@dataclass(frozen=True)
class AccuracyStudy:
    max_new_tokens: int
    rotate_options: bool
    log_name: str = "predictions.jsonl"
    samples: int = 1
    """One response is greedy, and reads none of the next four."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0
    by: Sequence[str] = ()
    questions: Sequence[Question] = ()
    """All of them, for the columns that `by` names."""

    @classmethod
    def of(cls, task: TaskConfig, rollout: RolloutConfig, seed: int) -> "AccuracyStudy":
        return cls(
            rollout.max_new_tokens,
            task.rotate_options,
            samples=task.samples,
            temperature=rollout.temperature,
            top_p=rollout.top_p,
            top_k=rollout.top_k,
            seed=seed,
            by=task.by,
        )

    def among(self, questions: Sequence[Question]) -> "AccuracyStudy":
        return replace(self, questions=questions)

    def count_records(self, question: Question) -> int:
        return len(self._forms(question)) * self.samples

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        return self.records(questions, partial(_respond_here, codec, sampler))

    def records(self, questions: Sequence[Question], respond: Respond) -> list[list[Record]]:
        """Each question's lines, by rotation and then by sample."""
        by_seed: dict[int, list[tuple[int, int, Question]]] = {}
        for place, question in enumerate(questions):
            for rotation, form in enumerate(self._forms(question)):
                by_seed.setdefault(self._seed_of(rotation), []).append((place, rotation, form))
        records: list[list[Record]] = [[] for _ in questions]
        for seed, asked in by_seed.items():
            replies = respond([form for _, _, form in asked], self.samples, self._decoding, seed)
            for (place, rotation, form), of_form in zip(asked, replies, strict=True):
                records[place] += [
                    self._record(form, rotation, sample, reply)
                    for sample, reply in zip(range(self.samples), of_form, strict=True)
                ]
        return records

    def summarize(self, records: Sequence[Record]) -> Record:
        figures = partial(summarize_group, rotated=self.rotate_options)
        by = {
            column: {value: figures(lines) for value, lines in groups.items()}
            for column, groups in group_by_columns(records, self.questions, self.by).items()
        }
        return summarize_predictions(records, self.rotate_options) | ({"by": by} if by else {})

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        return describe_results(summary)

    @property
    def _decoding(self) -> Decoding:
        length = Decoding(self.max_new_tokens)
        if self.samples == 1:
            return replace(length, greedy=True)
        return replace(length, temperature=self.temperature, top_p=self.top_p, top_k=self.top_k)

    def _forms(self, question: Question) -> list[Question]:
        return rotations(question) if self.rotate_options else [question]

    def _seed_of(self, rotation: int) -> int:
        """Rotations share their question's id, and the same draws would favour the same letter."""
        return derive_seed(self.seed, "eval", rotation) if self.samples > 1 else 0

    def _record(self, form: Question, rotation: int, sample: int, reply: Reply) -> Record:
        return question_record(form) | {
            "rotation": rotation,
            **({"sample": sample} if self.samples > 1 else {}),
            "response": reply.text,
            "tokens": reply.tokens,
            "cut_off": reply.cut_off,
            "answer": reply.answer,
            "correct": form.is_right(reply.answer),
            **({"refused": reply.refusal} if reply.refusal else {}),
        }


def _respond_here(
    codec: Codec,
    sampler: Sampler,
    questions: Sequence[Question],
    samples: int,
    decoding: Decoding,
    seed: int,
) -> list[list[Reply]]:
    asked = [(question, codec.prompt(question)) for question in questions]
    return [
        [Reply(one.text, one.answer, one.cut_off, len(one.ids)) for one in group.responses]
        for group in roll_out(sampler, asked, samples, decoding, seed, logprobs=False)
    ]
