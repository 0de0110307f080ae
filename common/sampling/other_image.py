"""Scores a response under another question's image, to learn what its own image gave it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from PIL import Image

from common.data.images import IMAGE_ERRORS, MAX_FILE_PIXELS, load_image
from common.data.question import Question
from common.models.prompt import Prompt
from common.sampling.parts import Parts
from common.seeding import seeded_rng

MOST_GAIN = 3.0
"""In nats. One token that is far likelier under one image must not outweigh all the others."""
# Many datasets ask several questions of one picture.
MOST_TRIES = 32


@dataclass(frozen=True)
class Swapped:
    prompt: Prompt
    lender: str
    """The id of the question whose image it has."""


def with_other_image(
    prompt: Prompt, lenders: Sequence[Question], seed: int, asker: str | None = None
) -> Swapped | None:
    """Each image keeps its size, and so the prompt its tokens. None if no lender has another.

    `asker` is the id of the prompt's own question, which lends nothing.
    """
    if not (prompt.images and lenders):
        return None
    tries = min(MOST_TRIES, len(lenders))
    for number in seeded_rng(seed, "other image").choice(len(lenders), tries, replace=False):
        if (lender := lenders[number]).id == asker:
            continue
        # A picture that is lost is reported where its own question is asked.
        with suppress(*IMAGE_ERRORS):
            lent = [_resized(lender, place, like=own) for place, own in enumerate(prompt.images)]
            if all(image not in prompt.images for image in lent):
                return Swapped(replace(prompt, images=tuple(lent), perturbed=True), lender.id)
    return None


@dataclass(frozen=True)
class Contrast:
    """A response's log-probs under its own image, and under another."""

    parts: Parts
    own: Sequence[float]
    other: Sequence[float]
    lender: str

    @property
    def gains(self) -> dict[int, float]:
        """What the true image adds to the log-prob of each token of the reasoning, by its place."""
        return {
            n: max(-MOST_GAIN, min(MOST_GAIN, self.own[n] - self.other[n]))
            for n in self.parts.reasoning_tokens
        }

    @property
    def answer_chance(self) -> float:
        """Of the same answer after the same reasoning, under the other image."""
        return min(1.0, math.exp(sum(self.other[n] for n in self.parts.answer_tokens)))


def _resized(lender: Question, place: int, like: Image.Image) -> Image.Image:
    source = lender.images[place % len(lender.images)]
    # In one step, as the prompt's own was, so that the very same picture comes out the same.
    return load_image(source, MAX_FILE_PIXELS).resize(like.size, Image.Resampling.BICUBIC)
