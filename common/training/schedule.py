"""Which questions, updates and learning rates a step has. All follow from its number alone."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from common.config.schema import RateSchedule
from common.seeding import seeded_rng

WARM_UP_SHARE = 0.03
FINAL_RATE_SHARE = 0.1
_DECAYS: dict[RateSchedule, Callable[[float], float]] = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "constant": lambda progress: 1.0,
}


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


def learning_rate(
    peak: float,
    update: int,
    updates: int,
    shape: RateSchedule = "cosine",
    warm_up_share: float = WARM_UP_SHARE,
) -> float:
    """A linear warm-up and a decay. `update` counts from 0, and none has a rate of 0."""
    # 0.07 * 100 is a little above 7.
    warm_up = math.ceil(round(warm_up_share * updates, 9))
    if update < warm_up:
        return peak * (update + 1) / warm_up
    progress = (update + 1 - warm_up) / (updates - warm_up)
    return peak * (FINAL_RATE_SHARE + (1 - FINAL_RATE_SHARE) * _DECAYS[shape](progress))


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
    shape: RateSchedule = "cosine"
    warm_up_share: float = WARM_UP_SHARE
    epochs: int = 1
    """Passes over a step's questions, each in an order of its own."""

    def updates(self, step: int, questions: int) -> list[Update]:
        size, rng = self.questions_per_update, seeded_rng(self.seed, step, "updates")
        per_step = math.ceil(self.questions_per_step / size) * self.epochs
        orders = [rng.permutation(questions).tolist() for _ in range(self.epochs)]
        parts = [order[at : at + size] for order in orders for at in range(0, questions, size)]
        return [
            Update(sorted(part), self._rate(number, self.steps * per_step))
            for number, part in enumerate(parts, start=(step - 1) * per_step)
        ]

    def _rate(self, update: int, updates: int) -> float:
        return learning_rate(self.peak_rate, update, updates, self.shape, self.warm_up_share)
