"""The reward: the weighted sum of its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from common.rewards.term import Judgement, Loadable, RewardTerm, StepContext
from common.sampling.rollout import Group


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

    def load(self) -> None:
        for term in self.terms.values():
            if isinstance(term, Loadable):
                term.load()

    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Verdict]]:
        by_term = {
            name: judged
            for name, term in self.terms.items()
            if (judged := term.judge(groups, context)) is not None
        }
        return [
            [
                self._sum({name: judged[g][r] for name, judged in by_term.items()})
                for r in range(len(group.responses))
            ]
            for g, group in enumerate(groups)
        ]

    def _sum(self, judgements: dict[str, Judgement]) -> Verdict:
        paid = (self.alphas[name] * (judged.value or 0.0) for name, judged in judgements.items())
        return Verdict(judgements, sum(paid, 0.0))
