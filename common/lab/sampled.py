"""The checker's rate on sampled responses, which shows habits that a greedy one hides."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from common.data.question import Question
from common.evaluation.study import Record
from common.lab.checker import check_record, fault_rates
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.rollout import roll_out
from common.sampling.sampler import Sampler


@dataclass(frozen=True)
class SampledCheck:
    samples: int
    decoding: Decoding
    seed: int

    def records(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        """By question."""
        asked = [(question, codec.prompt(question)) for question in questions]
        groups = roll_out(sampler, asked, self.samples, self.decoding, self.seed, logprobs=False)
        return [
            [
                check_record(group.question, response.text, response.answer) | {"sample": number}
                for number, response in enumerate(group.responses)
            ]
            for group in groups
        ]


def sampled_figures(records: Sequence[Record]) -> dict[str, float]:
    if not records:
        return {}
    figures = {"accuracy": fmean(record["correct"] for record in records)} | fault_rates(records)
    return {f"sampled_{name}": value for name, value in figures.items()}
