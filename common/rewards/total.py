"""The reward: the weighted sum of its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from common.errors import UserError
from common.importing import describe_error, place_of
from common.parallel.watchdog import watched
from common.rewards.custom import CustomTerm
from common.rewards.logged import MAX_MAGNITUDE
from common.rewards.term import Judgement, Loadable, RewardTerm, StepContext
from common.sampling.rollout import Group

OUR_PACKAGES = ("common", "rlrr", "scs")


@dataclass(frozen=True)
class Verdict:
    """What all the terms made of one response."""

    judgements: dict[str, Judgement]
    reward: float

    def record(self) -> dict[str, object]:
        terms = {name: judgement.value for name, judgement in self.judgements.items()}
        details = {k: v for judged in self.judgements.values() for k, v in judged.details.items()}
        return {"terms": terms, "reward": self.reward, **details}


@dataclass(frozen=True)
class Reward:
    terms: Mapping[str, RewardTerm]
    alphas: Mapping[str, float]

    @property
    def has_users_terms(self) -> bool:
        return any(isinstance(t, CustomTerm) or _is_users_class(t) for t in self.terms.values())

    @property
    def dataset_columns(self) -> list[str]:
        """Those that users' functions are given, also for a row that lacks them."""
        functions = (term for term in self.terms.values() if isinstance(term, CustomTerm))
        return next((function.dataset_columns for function in functions), [])

    def load(self) -> None:
        for term in self.terms.values():
            if isinstance(term, Loadable):
                term.load()

    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Verdict]]:
        by_term = {
            name: judged
            for name, term in self.terms.items()
            if (judged := _judge(name, term, groups, context)) is not None
        }
        return [
            [
                self._sum({name: judged[g][r] for name, judged in by_term.items()}, group)
                for r in range(len(group.responses))
            ]
            for g, group in enumerate(groups)
        ]

    def _sum(self, judgements: dict[str, Judgement], group: Group) -> Verdict:
        total = 0.0
        for name, judged in judgements.items():
            alpha, value = self.alphas[name], judged.value or 0.0
            if not (abs(value) <= MAX_MAGNITUDE and abs(alpha * value) <= MAX_MAGNITUDE):
                raise UserError(
                    f"The term {name} on question {group.question.id} is {value:g}, with a weight "
                    f"of {alpha:g}. Rewards must be numbers within ±{MAX_MAGNITUDE:g}."
                )
            total += alpha * value
        return Verdict(judgements, total)


def _is_users_class(term: RewardTerm) -> bool:
    return type(term).__module__.partition(".")[0] not in OUR_PACKAGES


def _judge(
    name: str, term: RewardTerm, groups: Sequence[Group], context: StepContext | None
) -> Sequence[Sequence[Judgement]] | None:
    if not _is_users_class(term):
        return term.judge(groups, context)
    key = f"reward.terms.{name}"
    with watched(key, "", place_of):
        try:
            judged = term.judge(groups, context)
            shape = None if judged is None else [len(of_group) for of_group in judged]
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"{key} raised {describe_error(error)}.") from error
    if shape not in (None, [len(group.responses) for group in groups]):
        raise UserError(f"{key} must return a Judgement for each response of each group.")
    return judged
