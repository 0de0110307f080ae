"""Builds the reward that a config describes. This is where `scs` plugs in, by `_target_`."""

from collections.abc import Sequence

from hydra.utils import instantiate

from common.config.sections.reward import RewardConfig
from common.data.question import Question
from common.rewards.custom import CustomTerm
from common.rewards.importing import import_function
from common.rewards.term import RewardTerm
from common.rewards.total import Reward


def build_reward(config: RewardConfig, questions: Sequence[Question]) -> Reward:
    terms: dict[str, RewardTerm] = {}
    for name in config.weights:
        if name in config.custom:
            function = import_function(f"reward.custom.{name}", config.custom[name])
            terms[name] = CustomTerm(name, function, questions, config.custom_messages)
        else:
            terms[name] = instantiate(config.terms[name], _convert_="all")
    return Reward(terms, config.weights)
