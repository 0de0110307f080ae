"""Builds the reward that a config describes. `scs` and `rlrr` plug in here, by `_target_`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from common.config.sections.reward import RewardConfig
from common.console import warn
from common.data.question import Question
from common.errors import UserError
from common.importing import describe_error, import_function, make_importable
from common.rewards.custom import CustomTerm
from common.rewards.mediation import Contraster, MediationTerm
from common.rewards.term import Demanding, RewardTerm
from common.rewards.total import Reward


def build_reward(config: RewardConfig, questions: Sequence[Question]) -> Reward:
    terms: dict[str, RewardTerm] = {}
    for name in config.weights:
        if name in config.custom:
            function = import_function(f"reward.custom.{name}", config.custom[name])
            terms[name] = CustomTerm(name, function, questions, config.custom_messages)
        else:
            terms[name] = _build_term(name, config.settings_of(name))
    contraster = Contraster([question for question in questions if question.images])
    for term in terms.values():
        if isinstance(term, MediationTerm):
            term.share(contraster)
    return Reward(terms, config.weights, config.ramp)


def warn_of_obstacles(reward: Reward, questions: Sequence[Question]) -> None:
    """Apart from `build_reward`, which a launcher and each of its workers call."""
    for name, term in reward.terms.items():
        found = map(term.obstacle, questions) if isinstance(term, Demanding) else ()
        try:
            obstacles = Counter(filter(None, found))
        except Exception as error:
            raise UserError(
                f"reward.terms.{name} raised {describe_error(error)} in `obstacle`."
            ) from error
        for obstacle, count in obstacles.items():
            warn(
                f"reward.alpha.{name}={reward.alphas[name]:g} cannot do its work on {count} of "
                f"{len(questions)} questions: {obstacle}."
            )


def _build_term(name: str, settings: Mapping[str, object]) -> RewardTerm:
    make_importable(Path.cwd())
    try:
        term: RewardTerm = instantiate(settings, _convert_="all")
    except InstantiationException as error:
        # A term checks its own settings, and Hydra would bury what it says.
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        cause = describe_error(error.__cause__ or error)
        raise UserError(f"reward.terms.{name} cannot be built: {cause}") from error
    if not callable(getattr(term, "judge", None)):
        raise UserError(f"reward.terms.{name} needs a _target_: a class with a `judge` method.")
    return term
