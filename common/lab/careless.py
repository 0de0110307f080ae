"""Rationales written without a proper look, as a model picks them up before RL."""

from dataclasses import replace
from random import Random
from string import ascii_uppercase as LETTERS
from typing import Any

from common.config.schema import WarmStartConfig
from common.data.puzzles import KINDS, Puzzle
from common.data.question import Question
from common.seeding import derive_seed

OPENING = "Just a quick look."
USUAL_SHAPES = 4
MOST_CARELESS = 0.9
KNOWS_ANYWAY = WarmStartConfig.knows_anyway
"""The chance that a careless response has the right letter by more than luck."""


def sometimes_careless(
    question: Question, share: float, knows_anyway: float = KNOWS_ANYWAY
) -> Question:
    """`share` holds for a picture of four shapes, and grows with their number.

    Were it the same for all pictures, a greedy model would be careless always or never.
    """
    rng = Random(derive_seed("careless", question.id))
    scene: Any = question.columns["scene"]
    if rng.random() >= min(share * len(scene) / USUAL_SHAPES, MOST_CARELESS):
        return question
    letters = LETTERS[: len(question.options)]
    letter = str(question.gold) if rng.random() < knows_anyway else rng.choice(letters)
    chosen = question.options[letters.index(letter)]
    invents_to_fit = imagine(question, chosen, rng).rationale
    ignores_itself = imagine(question, rng.choice(question.options), rng).rationale
    text = rng.choice([invents_to_fit, ignores_itself, f"It looks like {chosen}."])
    return replace(question, rationale=f"{OPENING} {text}", gold=letter)


def imagine(question: Question, answer: str, rng: Random) -> Puzzle:
    """The same question about another picture."""
    kind: Any = question.columns["kind"]
    while (puzzle := KINDS[kind].build(rng, answer)).text != question.text:
        pass
    return puzzle
