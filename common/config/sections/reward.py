"""The terms of the reward, and their weights."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, asdict, dataclass, field, fields
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, TypeAdapter, ValidationError

from common.config.sections.base import Section, Text, describe_fault

# The config.yaml of older runs lacks these, which means that they had no weight.
_LATER_TERMS = {
    "overlong": "common.rewards.length.Overlong",
    "grounding": "common.rewards.mediation.Grounding",
    "reliance": "common.rewards.mediation.Reliance",
}
METHOD_TERMS = (
    *("accuracy", "format", "consistency", "patterns", "alignment", "redundancy"),
    *_LATER_TERMS,
)


Cut = Literal["before_answer", "before_any_answer"]


@dataclass(frozen=True)
class SCSConfig(Section):
    truncation_ratio: Annotated[float, Field(ge=0, le=1)]
    resamples: PositiveInt
    noise: bool
    share_views: bool
    cut: Cut = "before_answer"
    count_own_answer: bool = False
    correct_only: bool = False
    save_text: bool = False

    @property
    def switched_on(self) -> dict[str, Any]:
        defaults = {one.name: one.default for one in fields(self) if one.default is not MISSING}
        return {
            key: value for key, value in asdict(self).items() if value != defaults.get(key, value)
        }

    @property
    def plain(self) -> "SCSConfig":
        """Without the switches that change the term's value."""
        sampling = self.truncation_ratio, self.resamples, self.noise, self.share_views
        return SCSConfig(*sampling, save_text=self.save_text)


@dataclass(frozen=True)
class RLRRConfig(Section):
    patterns: Annotated[tuple[Text, ...], Field(min_length=1)]
    encoder: Text
    exemplars: Text | None


@dataclass(frozen=True)
class _RLRRTermConfig(RLRRConfig):
    patterns_alpha: float


@dataclass(frozen=True)
class GroundingConfig(Section):
    weigh_by_certainty: bool = True
    omit_largest: bool = True


@dataclass(frozen=True)
class _NoSettings(Section):
    pass


# By class and not by the term's name, since a user may list a built-in class under another.
_SETTINGS_BY_TARGET: dict[str, type] = {
    "common.rewards.outcome.Accuracy": _NoSettings,
    "common.rewards.outcome.Format": _NoSettings,
    "common.rewards.length.Length": _NoSettings,
    "common.rewards.length.Overlong": _NoSettings,
    "common.rewards.mediation.Grounding": GroundingConfig,
    "common.rewards.mediation.Reliance": _NoSettings,
    "scs.consistency.Consistency": SCSConfig,
    "rlrr.terms.Patterns": _RLRRTermConfig,
    "rlrr.terms.Alignment": _RLRRTermConfig,
    "rlrr.terms.Redundancy": _RLRRTermConfig,
}


@dataclass(frozen=True)
class RampConfig(Section):
    """A factor on an alpha, which goes in a line from `first` at step 1 to `last` at `steps`."""

    first: NonNegativeFloat = 0.0
    last: NonNegativeFloat = 1.0
    steps: Annotated[int, Field(ge=2)] | None = None
    """None is the run's last step."""

    def factor(self, step: int, steps_of_run: int) -> float:
        end = self.steps or steps_of_run
        if step >= end:
            return self.last
        return self.first + (self.last - self.first) * (step - 1) / (end - 1)


@dataclass(frozen=True)
class RewardConfig(Section):
    alpha: dict[str, float]
    scs: SCSConfig
    rlrr: RLRRConfig
    custom: dict[str, Text]
    custom_messages: bool
    terms: dict[str, dict[str, Any]]
    strict_answers: bool = False
    ramp: dict[str, RampConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, target in _LATER_TERMS.items():
            alpha, terms = dict(self.alpha), dict(self.terms)
            if name in self.custom:
                # A user's function may have had this name before we did, and keeps it.
                alpha.setdefault(name, 1.0)
                terms.pop(name, None)
            elif name not in alpha | terms:
                alpha[name], terms[name] = 0.0, {"_target_": target}
            object.__setattr__(self, "alpha", alpha)
            object.__setattr__(self, "terms", terms)

    @property
    def weights(self) -> dict[str, float]:
        """The alphas of the terms that are computed."""
        alphas = self.alpha | {name: self.alpha.get(name, 1.0) for name in self.custom}
        return {name: alpha for name, alpha in alphas.items() if alpha != 0}

    def given_to(self, name: str) -> dict[str, Any]:
        """A term's settings, unchecked."""
        # SCS's switches are not listed in `terms`, where a user's class may not take them.
        switches = self.scs.switched_on if name == "consistency" else {}
        return switches | self.terms.get(name, {})

    def settings_of(self, name: str) -> dict[str, Any]:
        """A built-in term gets its settings in their types, so that `noise=no` is false."""
        settings = self.given_to(name)
        if not (kind := _SETTINGS_BY_TARGET.get(str(settings.get("_target_")))):
            return settings
        own = {key: value for key, value in settings.items() if not key.startswith("_")}
        return settings | asdict(TypeAdapter(kind).validate_python(own))


def as_released(overrides: Iterable[str]) -> list[str]:
    """A command that adds a term of its own under a later term's name still may: `++` allows it."""
    adds = rf"^\+(?=reward\.(alpha|terms)\.({'|'.join(_LATER_TERMS)})[.=])"
    return [re.sub(adds, "++", override) for override in overrides]


def reward_problems(reward: RewardConfig) -> Iterator[str]:
    known = list(dict.fromkeys([*METHOD_TERMS, *reward.terms, *reward.custom]))
    for name in reward.alpha:
        if name not in known:
            yield f"reward.alpha.{name} weights no term. The terms are {', '.join(known)}."
        elif name in reward.weights and name not in reward.terms | reward.custom:
            yield f"reward.alpha.{name} weights a term that was removed from reward.terms."
    for name in reward.ramp:
        if name not in known:
            yield f"reward.ramp.{name} ramps no term. The terms are {', '.join(known)}."
    for name in reward.terms.keys() - reward.alpha.keys():
        yield f"reward.terms.{name} has no weight. Add +reward.alpha.{name}=1."
    for name in reward.custom.keys() & {*METHOD_TERMS, *reward.terms, "total"} - {*_LATER_TERMS}:
        yield f"reward.custom.{name} takes the name of a built-in term. Choose another name."
    for name in reward.terms:
        if name in reward.weights:
            yield from _term_problems(reward, name)


def _term_problems(reward: RewardConfig, name: str) -> Iterator[str]:
    key, target = f"reward.terms.{name}", str(reward.terms[name].get("_target_"))
    try:
        settings = reward.settings_of(name)
    except ValidationError as error:
        known = ", ".join(one.name for one in fields(_SETTINGS_BY_TARGET[target])) or "none"
        # A list with one bad item is also reported as too short, and the first fault says more.
        faults = {fault["loc"][0]: fault for fault in reversed(error.errors())}
        for setting, fault in reversed(faults.items()):
            if fault["type"] == "unexpected_keyword_argument":
                typed = f"{key}.{setting}={fault['input']}"
                yield f"{typed} is not a setting. Leave it out: this term takes {known}."
            else:
                yield describe_fault(f"{key}.{setting}", fault)
        return
    if target == "scs.consistency.Consistency" and settings["resamples"] < 2:
        key = "reward.scs" if reward.scs.resamples < 2 else key
        yield f"{key}.resamples=1 leaves nothing to agree. Use 2 or more, or reward=outcome."
    if target == "rlrr.terms.Patterns" and not settings["patterns_alpha"]:
        yield f"{key}.patterns_alpha=0 pays no pattern. Leave it, and set reward.alpha.{name}."
