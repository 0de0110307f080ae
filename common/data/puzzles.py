"""The kinds of `shapes` question.

Each function builds a scene around an answer that was chosen first. Every answer is thus equally
likely, and the text of a question gives nothing away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement, permutations, product
from random import Random

from common.config.sections.dataset import ShapesKind
from common.data.scenes import COLOURS, COLUMNS, ROWS, SHAPES, Item, Scene

COLOUR_NAMES = tuple(COLOURS)
CELLS = tuple(product(range(len(ROWS)), range(len(COLUMNS))))
SUMS = ("1", "2", "3", "4")
OPEN_COUNTS = tuple(
    counts
    for counts in combinations_with_replacement(range(len(CELLS)), len(COLOUR_NAMES))
    if sum(counts) <= len(CELLS) and {*SUMS} <= {str(a + b) for a, b in combinations(counts, 2)}
)
"""The numbers of shapes by colour with which each of `SUMS` is the sum of some two colours."""


@dataclass(frozen=True)
class Puzzle:
    scene: Scene
    text: str
    rationale: str
    """It never names the letter, which would settle SCS's resamples before they start."""
    plan: str
    """A sentence that may open the rationale."""
    check: str
    """A sentence that may close it."""


@dataclass(frozen=True)
class Kind:
    answers: tuple[str, ...]
    build: Callable[[Random, str], Puzzle]


def _colour(rng: Random, answer: str) -> Puzzle:
    scene = _scatter(rng, [(answer, rng.choice(SHAPES)) for _ in range(rng.randint(2, 4))])
    return Puzzle(
        scene,
        "What colour are the shapes?",
        f"Every shape is {answer}.",
        plan="First I will name the colour of each shape.",
        check=f"Let me check: all {len(scene)} shapes are {answer}.",
    )


def _sum(rng: Random, answer: str) -> Puzzle:
    first, second, *others = rng.sample(COLOUR_NAMES, len(COLOUR_NAMES))
    firsts = rng.randint(0, int(answer))
    seconds = int(answer) - firsts
    colours = [first] * firsts + [second] * seconds + rng.choices(others, k=rng.randint(1, 2))
    return _ask_sum(rng, colours, first, second)


def _tally(rng: Random, answer: str) -> Puzzle:
    """`sum`, but the answer chooses only the question, so the picture alone tells nothing of it."""
    names = rng.sample(COLOUR_NAMES, len(COLOUR_NAMES))
    counts = dict(zip(names, rng.choice(OPEN_COUNTS), strict=True))
    pairs = [(a, b) for a, b in permutations(names, 2) if counts[a] + counts[b] == int(answer)]
    colours = [colour for colour, count in counts.items() for _ in range(count)]
    return _ask_sum(rng, colours, *rng.choice(pairs))


def _ask_sum(rng: Random, colours: Sequence[str], first: str, second: str) -> Puzzle:
    firsts, seconds = colours.count(first), colours.count(second)
    answer = firsts + seconds
    return Puzzle(
        _scatter(rng, [(colour, rng.choice(SHAPES)) for colour in colours]),
        f"How many shapes are {first} or {second}?",
        f"{_count(firsts, f'{first} shape')} {_count(seconds, f'{second} shape')} "
        f"Together that is {firsts} + {seconds} = {answer}.",
        plan=f"First I will count the {first} and {second} shapes.",
        check=f"Let me check by subtracting: {answer} - {seconds} = {firsts}.",
    )


def _difference(rng: Random, answer: str) -> Puzzle:
    first, second, other = rng.sample(SHAPES, len(SHAPES))
    seconds = rng.randint(0, 2)
    firsts = seconds + int(answer)
    shapes = [first] * firsts + [second] * seconds + [other] * rng.randint(1, 2)
    return Puzzle(
        _scatter(rng, [(rng.choice(COLOUR_NAMES), shape) for shape in shapes]),
        f"How many more {first}s than {second}s are there?",
        f"{_count(firsts, first)} {_count(seconds, second)} "
        f"The difference is {firsts} - {seconds} = {answer}.",
        plan=f"First I will count the {first}s and {second}s.",
        check=f"Let me check by adding: {answer} + {seconds} = {firsts}.",
    )


def _neighbour(rng: Random, answer: str) -> Puzzle:
    anchor, *others = rng.sample(SHAPES, len(SHAPES))
    row, target = rng.randrange(len(ROWS)), rng.choice(others)
    anchor_column, target_column = rng.sample(range(len(COLUMNS)), 2)
    bystanders = [(rng.choice(COLOUR_NAMES), rng.choice(others)) for _ in range(2)]
    scene = (
        Item(row, anchor_column, rng.choice(COLOUR_NAMES), anchor),
        Item(row, target_column, answer, target),
        *_scatter(rng, bystanders, [cell for cell in CELLS if cell[0] != row]),
    )
    return Puzzle(
        tuple(sorted(scene)),
        f"What colour is the other shape in the row of the {anchor}?",
        f"The {anchor} is in the {ROWS[row]} row. The other shape in that row is a {target}. "
        f"That {target} is {answer}.",
        plan=f"First I will locate the {anchor}.",
        check=f"Let me check: the {ROWS[row]} row has a {answer} {target}.",
    )


def _scatter(
    rng: Random, looks: Sequence[tuple[str, str]], cells: Sequence[tuple[int, int]] = CELLS
) -> Scene:
    places = rng.sample(cells, len(looks))
    return tuple(sorted(Item(*place, *look) for place, look in zip(places, looks, strict=True)))


def _count(number: int, noun: str) -> str:
    return f"I count {number} {noun}{'' if number == 1 else 's'}."


KINDS: dict[ShapesKind, Kind] = {
    "colour": Kind(COLOUR_NAMES, _colour),
    "sum": Kind(SUMS, _sum),
    "difference": Kind(("0", "1", "2", "3"), _difference),
    "neighbour": Kind(COLOUR_NAMES, _neighbour),
    "tally": Kind(SUMS, _tally),
}
