"""The study of `task=probe`: how much of a response it takes to settle the answer."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from common.data.question import Question
from common.evaluation.study import ProbeSettings, Record, question_record
from common.models.codec import Codec
from common.models.prompt import TokenIds
from common.sampling.rollout import Group, response_text, roll_out
from common.sampling.sampler import Completion, Request, Sampler, Start
from common.seeding import derive_seed
from scs.consistency import count_distinct
from scs.curve import describe_curves, plot_curves, summarize_curves
from scs.truncation import kept_tokens


class Probe(ProbeSettings):
    def count_records(self, question: Question) -> int:
        return 1

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        asked = [(question, codec.prompt(question)) for question in questions]
        groups = roll_out(sampler, asked, 1, self.decoding, self.seed, logprobs=False)
        cuts = [self._cuts(group, sampler) for group in groups]
        requests = (self._request(g, kept) for g, kept in zip(groups, cuts, strict=True))
        sampled = sampler.sample(requests, self.decoding)
        return [
            [self._record(*parts, sampler)] for parts in zip(groups, cuts, sampled, strict=True)
        ]

    def summarize(self, records: Sequence[Record]) -> Record:
        return {"resamples": self.resamples, **summarize_curves(records)}

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        plot_curves(summary, folder / "probe.svg")
        return f"{describe_curves(summary)}\n\nThe plot is probe.svg."

    def _cuts(self, group: Group, sampler: Sampler) -> dict[float, TokenIds]:
        response, options, form = group.responses[0], group.question.options, group.prompt.form
        decode = partial(response_text, sampler, group.prompt)
        return {
            ratio: kept_tokens(response, options, ratio, decode, form)
            for ratio in sorted(self.ratios)
        }

    def _request(self, group: Group, cuts: Mapping[float, TokenIds]) -> Request:
        """Ratios that keep the same tokens share their continuations."""
        starts = [
            Start(derive_seed(self.seed, group.question.id, len(kept), n, "probe"), kept)
            for kept in dict.fromkeys(cuts.values())
            for n in range(self.resamples)
        ]
        return Request(group.prompt, starts, logprobs=False)

    def _record(
        self,
        group: Group,
        cuts: Mapping[float, TokenIds],
        completions: Sequence[Completion],
        sampler: Sampler,
    ) -> Record:
        question, response, remaining = group.question, group.responses[0], iter(completions)
        decode = partial(response_text, sampler, group.prompt)
        answers = {
            kept: [
                group.prompt.form.read(decode(kept + next(remaining).ids), question.options)
                for _ in range(self.resamples)
            ]
            for kept in dict.fromkeys(cuts.values())
        }
        return question_record(question) | {
            "response": response.text,
            "tokens": len(response.ids),
            "cut_off": response.cut_off,
            "answer": response.answer,
            "cuts": [
                {
                    "ratio": ratio,
                    "kept_tokens": len(kept),
                    "answers": answers[kept],
                    "distinct": count_distinct(answers[kept], question),
                }
                for ratio, kept in cuts.items()
            ],
        }
