"""What to expect of the number of distinct answers."""


def expected_distinct_answers(options: int, gold_chance: float, draws: int) -> float:
    """E|A| when the gold option has this chance and the others share the rest evenly."""
    other_chance = (1 - gold_chance) / (options - 1)
    return 1 - (1 - gold_chance) ** draws + (options - 1) * (1 - (1 - other_chance) ** draws)
