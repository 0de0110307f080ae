"""The terms of the reward, and their weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from common.config.sections.base import Section, Text

METHOD_TERMS = ("accuracy", "format", "consistency", "patterns", "alignment", "redundancy")


@dataclass(frozen=True)
class SCSConfig(Section):
    truncation_ratio: Annotated[float, Field(ge=0, le=1)]
    resamples: PositiveInt
    noise: bool
    share_views: bool


@dataclass(frozen=True)
class RLRRConfig(Section):
    patterns: Annotated[tuple[Text, ...], Field(min_length=1)]
    encoder: Text
    exemplars: Text | None


@dataclass(frozen=True)
class RewardConfig(Section):
    alpha: dict[str, float]
    scs: SCSConfig
    rlrr: RLRRConfig
    custom: dict[str, Text]
    custom_messages: bool
    terms: dict[str, dict[str, Any]]

    @property
    def weights(self) -> dict[str, float]:
        """The alphas of the terms that are computed."""
        alphas = self.alpha | {name: self.alpha.get(name, 1.0) for name in self.custom}
        return {name: alpha for name, alpha in alphas.items() if alpha != 0}


def reward_problems(reward: RewardConfig) -> Iterator[str]:
    known = list(dict.fromkeys([*METHOD_TERMS, *reward.terms, *reward.custom]))
    for name in reward.alpha:
        if name not in known:
            yield f"reward.alpha.{name} weights no term. The terms are {', '.join(known)}."
        elif name in reward.weights and name not in reward.terms | reward.custom:
            yield f"reward.alpha.{name} weights a term that was removed from reward.terms."
    for name in reward.terms.keys() - reward.alpha.keys():
        yield f"reward.terms.{name} has no weight. Add +reward.alpha.{name}=1."
    for name in reward.custom.keys() & {*METHOD_TERMS, *reward.terms, "total"}:
        yield f"reward.custom.{name} takes the name of a built-in term. Choose another name."
    if "consistency" in reward.weights and reward.scs.resamples < 2:
        yield "reward.scs.resamples=1 leaves nothing to agree. Use 2 or more, or reward=outcome."
