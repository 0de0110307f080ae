"""Our reward terms as reward functions for TRL's GRPOTrainer. It imports neither TRL nor torch."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from common.assembly.rewards import build_reward, warn_of_obstacles
from common.config.load import compose_config, first_sweep, warn_of_unread
from common.config.messages import as_user_errors
from common.config.schema import Config
from common.config.sections.reward import reward_problems
from common.errors import UserError
from common.files import as_json
from common.rewards.mediation import MediationTerm
from common.rewards.term import Judgement, StepContext
from common.sampling.rollout import Group
from common.tasks.calling import split_overrides

if TYPE_CHECKING:
    from common.interop.trl_batch import BatchReader

SETTINGS = re.compile(
    r"[+~]*(reward(?!\.custom)|dataset\.(columns|gold_numbers)|engine\.batch_tokens)\b"
)


def trl_rewards(overrides: Sequence[str] = ()) -> list[Callable[..., list[float | None]]]:
    """A function for each term that has a weight. Each returns its term times that weight."""
    words = split_overrides(overrides)
    for word in words:
        if not SETTINGS.match(word):
            raise UserError(
                f"{word} is not read in TRL. Give it to GRPOTrainer in TRL's own form. trl_rewards "
                "takes reward=, its keys but for reward.custom, dataset.columns.*, "
                "dataset.gold_numbers and engine.batch_tokens."
            )
    with as_user_errors():
        if sweep := first_sweep(words):
            raise UserError(f"{sweep} lists several values. Give trl_rewards one.")
        # The data and the processes are TRL's, so our checks of those do not apply.
        config = compose_config(["dataset=file", *words], lambda one: reward_problems(one.reward))
    warn_of_unread([config], words)
    judge = _Judge(config)
    for name, term in judge.reward.terms.items():
        if isinstance(term, MediationTerm):
            raise UserError(
                f"reward.alpha.{name}={judge.reward.alphas[name]:g} cannot be paid in TRL: it "
                "needs other questions' images, and TRL shows a reward only its own batch. Set it "
                "to 0, or train with faithful-rl's own trainer."
            )
    return [_RewardFunction(name, judge) for name in judge.reward.terms]


@dataclass
class _Batch:
    completion_ids: object
    """TRL gives the same object to all the functions that it calls for one batch."""
    places: list[list[int]]
    groups: list[Group]
    context: StepContext
    logged: set[str] = field(default_factory=set)


class _Judge:
    """What the functions share, so that a batch is read once and RLRR embeds it once."""

    def __init__(self, config: Config) -> None:
        self.reward = build_reward(config.reward, [])
        self._config = config
        self._reader: BatchReader | None = None
        self._batch: _Batch | None = None

    def batch(self, trainer: Any, prompts: Any, completion_ids: Any, columns: Any) -> _Batch:
        from common.interop.trl_batch import BatchReader
        from common.models.borrowed import loading_beside_a_trainer

        if self._batch and self._batch.completion_ids is completion_ids:
            return self._batch
        if self._reader is None or self._reader.trainer is not trainer:
            self._reader, self._batch = BatchReader(trainer, self._config), None
            # Only now has this process chosen its GPU.
            with loading_beside_a_trainer():
                self.reward.load()
        read = self._reader.groups(prompts, completion_ids, columns)
        places, groups = [places for places, _ in read], [group for _, group in read]
        if self._batch is None:
            warn_of_obstacles(self.reward, [group.question for group in groups])
        self._batch = _Batch(completion_ids, places, groups, self._reader.context())
        return self._batch


class _RewardFunction:
    def __init__(self, name: str, judge: _Judge) -> None:
        self.__name__, self._judge = name, judge

    def __call__(
        self,
        prompts: Sequence[Any],
        completion_ids: Sequence[Sequence[int]],
        log_metric: Any = None,
        log_extra: Any = None,
        **others: Any,
    ) -> list[float | None]:
        # TRL gives a reward function no model, but this is a method of its trainer.
        if not hasattr(trainer := getattr(log_metric, "__self__", None), "processing_class"):
            raise UserError(
                f"The reward {self.__name__} finds TRL's GRPOTrainer by its `log_metric` argument. "
                "Use TRL 1.20 or later, and let a function that wraps it pass on all arguments."
            )
        columns = {
            name: cells
            for name, cells in others.items()
            if name not in ("completions", "trainer_state", "environments")
        }
        batch = self._judge.batch(trainer, prompts, completion_ids, columns)
        name, whole = self.__name__, self._judge.reward
        alone = replace(whole, terms={name: whole.terms[name]})
        judgements, paid = [Judgement(None)] * len(prompts), {}
        judged = alone.judge(batch.groups, batch.context) if batch.groups else []
        for places, verdicts in zip(batch.places, judged, strict=True):
            for place, verdict in zip(places, verdicts, strict=True):
                judgements[place] = verdict.judgements.get(name, Judgement(None))
                if (value := judgements[place].value) is not None:
                    paid[place] = verdict.reward
                    log_metric(f"reward/{name}", value)
        _log(judgements, batch.logged, log_metric, log_extra)
        return [paid.get(place) for place in range(len(prompts))]


def _log(
    judgements: Sequence[Judgement], logged: set[str], log_metric: Any, log_extra: Any
) -> None:
    for judgement in judgements:
        for key, value in judgement.metrics.items():
            log_metric(key, float(value))
    # RLRR's terms all report the sentences, and TRL would append each to the same column.
    for key in {key for judgement in judgements for key in judgement.details} - logged:
        logged.add(key)
        log_extra(key, [json.dumps(as_json(one.details.get(key))) for one in judgements])
