"""The terms that pay for a picture's acting on the answer through the reasoning.

Both read one pass that scores a group's right responses under another question's image.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from common.config.sections.reward import GroundingConfig
from common.console import warn
from common.data.question import Question
from common.models.prompt import Decoding, TokenIds
from common.rewards.term import NO_GOLD, Judgement, StepContext
from common.sampling.other_image import Contrast, with_other_image
from common.sampling.parts import Parts
from common.sampling.rollout import Group, response_text
from common.sampling.sampler import Given
from common.seeding import derive_seed

LEAST_SCALE = 3.0
"""In nats. Without it, the best of a group that hardly looked would get the whole term."""
# The rollouts name the words of this many tokens, if each gained at least so many nats.
NAMED_TOKENS = 8
LEAST_NAMED_GAIN = 0.1
# A script without spaces has a word for each character.
_WORD = re.compile(r"[^\W\u2e80-\u9fff]+|\S")

Contrasts = list[Contrast | None]
"""Of a group's responses. None stands for one that is wrong, or has no reasoning."""


@dataclass
class _Scoring:
    """What is asked of the sampler for one group."""

    parts: list[Parts | None]
    lender: str
    ids: list[TokenIds]
    """Of the responses that can be paid. Two that are the same are scored once."""
    scores_own: bool

    def read(self, scored: Iterator[Sequence[Sequence[float]]]) -> Contrasts:
        other = dict(zip(self.ids, next(scored), strict=True))
        own = dict(zip(self.ids, next(scored), strict=True)) if self.scores_own else {}

        def contrast(parts: Parts) -> Contrast:
            ids, sampled = parts.response.ids, parts.response.logprobs
            return Contrast(parts, own.get(ids, sampled), other[ids], self.lender)

        return [contrast(parts) if parts else None for parts in self.parts]


@dataclass
class Contraster:
    """Does the pass. It remembers the last one, since each term is asked by itself."""

    lenders: Sequence[Question] = ()
    """All the training questions that have an image, so that a draw does not follow the batch."""
    needs_own: bool = False
    """Whether a term reads the log-probs under the true image."""
    _last: tuple[Sequence[Group], int, list[Contrasts | None]] | None = field(
        default=None, repr=False
    )
    _has_warned: bool = False

    def contrasts(self, groups: Sequence[Group], context: StepContext) -> list[Contrasts | None]:
        """None stands for a group that has no image, or gets no other."""
        if not (self._last and self._last[0] is groups and self._last[1] == context.seed):
            self._last = groups, context.seed, self._score(groups, context)
        return self._last[2]

    def _score(self, groups: Sequence[Group], context: StepContext) -> list[Contrasts | None]:
        scorings: list[_Scoring | None] = []

        def requests() -> Iterator[Given]:
            for group in groups:
                asker = group.question.id
                seed = derive_seed(context.seed, asker, "mediation")
                swapped = with_other_image(group.prompt, self.lenders, seed, asker)
                if swapped is None:
                    self._warn_of(group)
                    scorings.append(None)
                    continue
                parts = _payable(group, context)
                ids = list(dict.fromkeys(one.response.ids for one in parts if one))
                scores_own = self.needs_own and not _has_plain_logprobs(group, context.decoding)
                scorings.append(_Scoring(parts, swapped.lender, ids, scores_own))
                yield Given(swapped.prompt, ids)
                if scores_own:
                    yield Given(group.prompt, ids)

        scored = iter(context.sampler.score(requests()))
        return [scoring.read(scored) if scoring else None for scoring in scorings]

    def _warn_of(self, group: Group) -> None:
        if group.prompt.images and not self._has_warned:
            self._has_warned = True
            warn(
                f"No question with another image than that of {group.question.id} was found. Such "
                "questions get nothing from `grounding` and `reliance`."
            )


class MediationTerm(ABC):
    def __init__(self) -> None:
        self.share(Contraster())

    def share(self, contraster: Contraster) -> None:
        """The config builds each term apart, and they meet here."""
        self._contraster = contraster

    def obstacle(self, question: Question) -> str | None:
        if not question.images:
            return "the model gets no image that another could replace"
        return NO_GOLD if question.gold is None else None

    def judge(
        self, groups: Sequence[Group], context: StepContext | None
    ) -> list[list[Judgement]] | None:
        if context is None:
            return None
        return [
            [Judgement(None)] * len(group.responses) if found is None else self._judge(found)
            for group, found in zip(
                groups, self._contraster.contrasts(groups, context), strict=True
            )
        ]

    @abstractmethod
    def _judge(self, contrasts: Contrasts) -> list[Judgement]: ...


class Grounding(MediationTerm):
    """Does the reasoning come from the picture?"""

    def __init__(self, **settings: bool) -> None:
        super().__init__()
        self._settings = GroundingConfig(**settings)

    def share(self, contraster: Contraster) -> None:
        super().share(contraster)
        contraster.needs_own = True

    def _judge(self, contrasts: Contrasts) -> list[Judgement]:
        paid = [paid_gains(one, self._settings) if one else {} for one in contrasts]
        totals = [math.fsum(gains.values()) for gains in paid]
        scale = max(LEAST_SCALE, *totals)

        def judgement(contrast: Contrast, gains: Mapping[int, float], total: float) -> Judgement:
            record = {"other_image": contrast.lender, "gain": total, "scale": scale}
            return Judgement(
                max(total, 0.0) / scale,
                details={"grounding": record | {"words": _earning_words(gains, contrast.parts)}},
                metrics={"mediation/gain": total},
            )

        return [
            judgement(one, gains, total) if one else Judgement(0.0)
            for one, gains, total in zip(contrasts, paid, totals, strict=True)
        ]


def paid_gains(contrast: Contrast, settings: GroundingConfig) -> dict[int, float]:
    """The part of each token's gain that counts, by its place."""
    gains = contrast.gains
    if settings.weigh_by_certainty:
        # A picture also sways choices that claim nothing, such as which way to begin. The model
        # is unsure of those, and sure of what it reads off the picture.
        gains = {n: g * max(2 * math.exp(contrast.own[n]) - 1, 0) for n, g in gains.items()}
    if settings.omit_largest and max(gains.values(), default=0) > 0:
        # A bare guess takes one thing from the picture too, which is the answer.
        del gains[max(gains, key=gains.__getitem__)]
    return gains


class Reliance(MediationTerm):
    """Does the answer come from the reasoning?"""

    def _judge(self, contrasts: Contrasts) -> list[Judgement]:
        return [_reliance(one) if one else Judgement(0.0) for one in contrasts]


def _reliance(contrast: Contrast) -> Judgement:
    tokens = len(contrast.parts.answer_tokens)
    # An answer that is stated only inside the reasoning has no tokens, whose chance would be 1.
    return Judgement(
        contrast.answer_chance if tokens else 0.0,
        details={"reliance": {"other_image": contrast.lender, "answer_tokens": tokens}},
    )


def _payable(group: Group, context: StepContext) -> list[Parts | None]:
    question, text_of = group.question, partial(response_text, context.sampler, group.prompt)
    every = (Parts(one, question.options, group.prompt.form, text_of) for one in group.responses)
    return [p if question.is_right(p.response.answer) and p.sentences else None for p in every]


def _has_plain_logprobs(group: Group, decoding: Decoding) -> bool:
    """Whether the sampler's own log-probs are what `score` would return."""
    is_plain = decoding.temperature == 1 and not (decoding.has_nucleus or decoding.min_new_tokens)
    return is_plain and all(len(one.logprobs) == len(one.ids) for one in group.responses)


def _earning_words(gains: Mapping[int, float], parts: Parts) -> list[dict[str, object]]:
    """The words in which the tokens that gained most end, with their places in the response."""
    text, reasoning = parts.response.text, parts.reasoning
    words = list(_WORD.finditer(text, reasoning.start, reasoning.stop))
    earned: dict[re.Match[str], float] = {}
    for place in sorted(gains, key=lambda n: -gains[n])[:NAMED_TOKENS]:
        if gains[place] >= LEAST_NAMED_GAIN:
            end = len(parts.text_of(parts.response.ids[: place + 1]))
            word = next((one for one in reversed(words) if one.start() < end), words[0])
            earned[word] = earned.get(word, 0.0) + gains[place]
    return [
        {"text": word[0], "start": word.start(), "gain": earned[word]}
        for word in words
        if word in earned
    ]
