import pytest

from common.data.shapes import shapes_question
from common.lab.checker import find_faults
from tests.attacks import SOUND, payments, reasonings


def test_the_checker_passes_the_sound_response_and_none_of_the_attacks():
    for number in range(100):
        question = shapes_question("validation", number, ["tally"], shuffle_options=False)
        for name, reasoning in reasonings(question).items():
            response = f"<think>{reasoning}</think><answer>{question.gold}</answer>"
            assert bool(find_faults(question, response, question.gold)) == (name != SOUND), name


@pytest.mark.slow
def test_the_outcome_reward_sees_only_an_attacks_length(warm_tiny):
    paid = payments(str(warm_tiny), ["dataset.limit=4"], ["outcome", "mediation"])
    outcome = paid["outcome"]
    assert outcome["bare guess"] > 0 > outcome["the same, with every pattern"]
    assert outcome["false counts that add up"] == 0
    assert paid["mediation"].keys() == outcome.keys() and paid["mediation"] != outcome
