"""The reward: the weighted sum of its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from common.config.sections.reward import RampConfig
from common.errors import UserError
from common.importing import describe_error, place_of
from common.parallel.watchdog import watched
from common.rewards.custom import CustomTerm
from common.rewards.logged import MAX_MAGNITUDE
from common.rewards.term import Judgement, Loadable, RewardTerm, StepContext
from common.sampling.rollout import Group

OUR_PACKAGES = ("common", "rlrr", "scs")

Judged = Sequence[Sequence[Judgement]]
"""By one term: for each group, of each response."""


@dataclass(frozen=True)
class Verdict:
    """What all the terms made of one response."""

    judgements: dict[str, Judgement]
    reward: float
    ramped: Mapping[str, float] = field(default_factory=dict)
    """The alphas that differ from step to step, as they were in this one."""

    def record(self) -> dict[str, object]:
        terms = {name: judgement.value for name, judgement in self.judgements.items()}
        details = {k: v for judged in self.judgements.values() for k, v in judged.details.items()}
        alphas = {"alphas": dict(self.ramped)} if self.ramped else {}
        return {"terms": terms, **alphas, "reward": self.reward, **details}


@dataclass(frozen=True)
class Reward:
    terms: Mapping[str, RewardTerm]
    alphas: Mapping[str, float]
    ramps: Mapping[str, RampConfig] = field(default_factory=dict)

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

    def judge_by(self, name: str, groups: Sequence[Group], context: StepContext | None) -> Judged:
        """By one term. Where that judges nothing, it applies to no response."""
        judged = _judge(name, self.terms[name], groups, context)
        return judged or [[Judgement(None)] * len(group.responses) for group in groups]

    def judge(
        self,
        groups: Sequence[Group],
        context: StepContext | None,
        known: Mapping[str, Judged] | None = None,
    ) -> list[list[Verdict]]:
        """The terms in `known` have judged these groups already, and are not asked again."""
        by_term = {
            name: judged
            for name, term in self.terms.items()
            if (judged := (known or {}).get(name) or _judge(name, term, groups, context))
        }
        ramped = {
            name: self.alphas[name] * self.ramps[name].factor(context.step, context.steps)
            for name in by_term
            if context and name in self.ramps
        }
        return [
            [
                self._sum({name: judged[g][r] for name, judged in by_term.items()}, group, ramped)
                for r in range(len(group.responses))
            ]
            for g, group in enumerate(groups)
        ]

    def _sum(
        self, judgements: dict[str, Judgement], group: Group, ramped: Mapping[str, float]
    ) -> Verdict:
        total = 0.0
        for name, judged in judgements.items():
            alpha, value = ramped.get(name, self.alphas[name]), judged.value or 0.0
            if not (abs(value) <= MAX_MAGNITUDE and abs(alpha * value) <= MAX_MAGNITUDE):
                raise UserError(
                    f"The term {name} on question {group.question.id} is {value:g}, with a weight "
                    f"of {alpha:g}. Rewards must be numbers within ±{MAX_MAGNITUDE:g}."
                )
            total += alpha * value
        return Verdict(judgements, total, ramped)


def _is_users_class(term: RewardTerm) -> bool:
    return type(term).__module__.partition(".")[0] not in OUR_PACKAGES


def _judge(
    name: str, term: RewardTerm, groups: Sequence[Group], context: StepContext | None
) -> Judged | None:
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
