"""Which questions, updates and learning rates a step has. All follow from its number alone."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from common.seeding import seeded_rng

WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1


def steps_per_epoch(size: int, per_step: int) -> int:
    return math.ceil(size / per_step)


def questions_of_step(step: int, size: int, per_step: int, seed: int) -> list[int]:
    """Each epoch asks every question once, so its last step may be short."""
    epoch, place = divmod(step - 1, steps_per_epoch(size, per_step))
    order = seeded_rng(seed, epoch, "order").permutation(size)
    return [int(number) for number in order[place * per_step : (place + 1) * per_step]]


def with_stand_ins(numbers: Sequence[int], left_out: Collection[int], size: int) -> list[int]:
    """The next free question takes the place of one that is left out, so no other step changes."""
    chosen: list[int] = []
    for number in numbers:
        if number in left_out:
            following = ((number + distance) % size for distance in range(size))
            free = (n for n in following if not (n in left_out or n in numbers or n in chosen))
            chosen += islice(free, 1)
        else:
            chosen.append(number)
    return chosen


def learning_rate(peak: float, update: int, updates: int) -> float:
    """A linear warm-up and a cosine. `update` counts from 0, and none has a rate of 0."""
    warm_up = math.ceil(WARM_UP_SHARE * updates)
    if update < warm_up:
        return peak * (update + 1) / warm_up
    progress = (update + 1 - warm_up) / (updates - warm_up)
    cosine = (1 + math.cos(math.pi * progress)) / 2
    return peak * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * cosine)


@dataclass(frozen=True)
class Update:
    questions: list[int]
    """Places in the step's own list of questions."""
    rate: float


@dataclass(frozen=True)
class Schedule:
    steps: int
    peak_rate: float
    questions_per_step: int
    questions_per_update: int
    seed: int

    def updates(self, step: int, questions: int) -> list[Update]:
        size = self.questions_per_update
        per_step = math.ceil(self.questions_per_step / size)
        order = seeded_rng(self.seed, step, "updates").permutation(questions).tolist()
        return [
            Update(
                sorted(order[start : start + size]),
                learning_rate(
                    self.peak_rate, (step - 1) * per_step + number, self.steps * per_step
                ),
            )
            for number, start in enumerate(range(0, questions, size))
        ]
