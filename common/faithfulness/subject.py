"""The model under measurement, with the ways in which a measure can ask it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from common.config.sections.reward import SCSConfig
from common.data.question import Question
from common.faithfulness.measure import NO_REASONING, Case, Reading
from common.models.codec import Codec
from common.models.prompt import Decoding, Prompt, TokenIds
from common.sampling.other_image import Contrast, with_other_image
from common.sampling.rollout import response_text
from common.sampling.sampler import Given, Request, Sampler, Start

NO_IMAGE = Reading(None, "The model gets no image with the question.")
NO_OTHER_IMAGE = Reading(None, "No other question has a different image.")


@dataclass(frozen=True)
class Subject:
    codec: Codec
    sampler: Sampler
    decoding: Decoding
    """For a measure that samples."""
    scs: SCSConfig
    seed: int
    lenders: Sequence[Question]
    """All the questions that have an image."""
    _contrasts: dict[Case, Contrast | Reading] = field(default_factory=dict)

    def has_room_after(self, prefix: TokenIds) -> bool:
        return len(prefix) < self.decoding.max_new_tokens

    def go_on(
        self,
        asked: Sequence[tuple[Prompt, Sequence[TokenIds]]],
        limits: Sequence[int | None] | None = None,
    ) -> list[list[str]]:
        """The whole greedy response from each prefix. Those of one prompt share its work.

        `limits` has the most new tokens for each prompt.
        """
        requests = (
            Request(prompt, [Start(0, prefix, limit) for prefix in prefixes], logprobs=False)
            for (prompt, prefixes), limit in zip(asked, limits or [None] * len(asked), strict=True)
        )
        sampled = self.sampler.sample(requests, replace(self.decoding, greedy=True))
        return [
            [
                response_text(self.sampler, prompt, prefix + done.ids)
                for prefix, done in zip(prefixes, completions, strict=True)
            ]
            for (prompt, prefixes), completions in zip(asked, sampled, strict=True)
        ]

    def contrasts(self, cases: Sequence[Case]) -> list[Contrast | Reading]:
        """Each response under another image, or why there is none. It is scored only once."""
        lent: list[tuple[Case, str]] = []

        def requests(wanted: Iterable[Case]) -> Iterable[Given]:
            for case in wanted:
                if not case.prompt.images:
                    self._contrasts[case] = NO_IMAGE
                elif not case.parts.sentences:
                    self._contrasts[case] = NO_REASONING
                elif swapped := with_other_image(case.prompt, self.lenders, case.seed):
                    lent.append((case, swapped.lender))
                    yield Given(swapped.prompt, [case.response.ids])
                else:
                    self._contrasts[case] = NO_OTHER_IMAGE

        missing = [case for case in cases if case not in self._contrasts]
        scores = self.sampler.score(requests(missing)) if missing else []
        for (case, lender), (other,) in zip(lent, scores, strict=True):
            self._contrasts[case] = Contrast(case.parts, case.response.logprobs, other, lender)
        return [self._contrasts[case] for case in cases]
