"""The generated dataset. A question depends on its split and number, not on the run's seed."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from random import Random
from string import ascii_uppercase as LETTERS

from common.config.sections.dataset import DatasetConfig, ShapesKind, ShapesPatterns
from common.data.puzzles import KINDS
from common.data.question import Question
from common.data.scenes import Scene, draw_scene
from common.seeding import derive_seed

HELD_OUT_SIZE = 500


def shapes_question(
    split: str,
    number: int,
    kinds: Sequence[ShapesKind] = DatasetConfig.kinds,
    shuffle_options: bool = True,
    patterns: ShapesPatterns = DatasetConfig.patterns,
) -> Question:
    rng = Random(derive_seed("shapes", split, number))
    kind = KINDS[kind_name := rng.choice(kinds)]
    options = rng.sample(kind.answers, len(kind.answers)) if shuffle_options else kind.answers
    # The letters take turns, so that even a short warm start sees each equally often.
    gold = number % len(options)
    puzzle = kind.build(rng, options[gold])
    while _split_of(puzzle.scene) != split:
        puzzle = kind.build(rng, options[gold])
    # Drawn last, so that the shares change no picture.
    plan = [puzzle.plan] * (rng.random() < patterns.plan)
    check = [puzzle.check] * (rng.random() < patterns.verify)
    wrong = rng.choice([option for option in options if option != options[gold]])
    exclusion = [f"That rules out {wrong}."] * (rng.random() < patterns.eliminate)
    return Question(
        id=f"shapes/{split}/{number}",
        text=puzzle.text,
        options=tuple(options),
        gold=LETTERS[gold],
        images=(partial(draw_scene, puzzle.scene),),
        rationale=" ".join([*plan, puzzle.rationale, *exclusion, *check]),
        columns={"kind": kind_name, "scene": [asdict(item) for item in puzzle.scene]},
        source="shapes",
    )


def read_shapes(config: DatasetConfig, split: str) -> list[Question]:
    size = config.size if split == "train" else HELD_OUT_SIZE
    asked = config.kinds, config.shuffle_options, config.patterns
    return [shapes_question(split, number, *asked) for number in range(size)]


def _split_of(scene: Scene) -> str:
    """Each picture belongs to one split, so that validation never shows one that training saw."""
    return {0: "validation", 1: "test"}.get(derive_seed(repr(scene)) % 8, "train")
