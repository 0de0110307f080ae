"""Reward functions in verl's shape: `compute_score` for one response, or for a batch."""

import asyncio
import copy
import inspect
import math
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any

from common.data.rows import shown
from common.errors import UserError
from common.rewards.logged import MAX_MAGNITUDE, Logged
from common.sampling.rollout import Group

ARGUMENTS = ("data_source", "solution_str", "ground_truth", "extra_info")


def is_in_verls_shape(signature: inspect.Signature, offered: Collection[str]) -> bool:
    """A function in TRL's shape may name a dataset's column that is called `solution_str`."""
    asked = signature.parameters.keys() & {"solution_str", "solution_strs"}
    return bool(asked.difference(offered))


class VerlFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function
        signature = inspect.signature(function)
        self._is_batched = "solution_strs" in signature.parameters
        offered = [key + "s" * self._is_batched for key in ARGUMENTS]
        takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        self._arguments = [key for key in offered if takes_all or key in signature.parameters]
        try:
            signature.bind(**dict.fromkeys(self._arguments))
        except TypeError as error:
            raise UserError(
                f"reward.custom.{name} cannot be called ({error}). In verl's shape it can take "
                f"these keyword arguments: {', '.join(offered)}. Give any other a default."
            ) from None

    def __call__(self, group: Group, rows: Sequence[Mapping[str, object]]) -> Any:
        """A result for each response, or a coroutine that gives them."""
        calls = [
            # Copies, since verl's functions often write into `extra_info`.
            copy.deepcopy(_arguments(row, response.text, group.question.source))
            for row, response in zip(rows, group.responses, strict=True)
        ]
        if self._is_batched:
            lists = {key: [call[key[:-1]] for call in calls] for key in self._arguments}
            return self._function(**lists)
        results = [self._function(**{key: call[key] for key in self._arguments}) for call in calls]
        return _awaited(results) if all(map(inspect.isawaitable, results)) else results

    def take_scores(self, results: Sequence[Any], logged: Logged) -> list[Any]:
        """A dict's other entries go into the rollouts, and its numbers into the metrics too."""
        entries = [dict(one) if isinstance(one, Mapping) else {"score": one} for one in results]
        for entry in entries:
            if "score" not in entry:
                raise ValueError(f"returned {shown(entry)}, which has no `score`.")
        scores = [entry.pop("score") for entry in entries]
        # To TRL, None says that a term does not apply. Here it is a `return` that was forgotten.
        if any(score is None for score in scores):
            raise ValueError("returned None as a score. In verl's shape, each must be a number.")
        for key in dict.fromkeys(key for entry in entries for key in entry):
            name, values = f"{self._name}/{key}", [entry.get(key) for entry in entries]
            logged.log_extra(name, values)
            for value in filter(_can_be_averaged, values):
                logged.log_metric(name, value)
        return scores


def _arguments(row: Mapping[str, object], text: str, source: str) -> dict[str, object]:
    """A row of another form has no such cells, and gets what is nearest to them."""
    rule, extra = row.get("reward_model"), row.get("extra_info", row)
    truths = {"ground_truth": row["gold"], **row, **(rule if isinstance(rule, Mapping) else {})}
    return {
        "data_source": row.get("data_source", source),
        "solution_str": text,
        "ground_truth": truths["ground_truth"],
        "extra_info": {} if extra is None else extra,
    }


async def _awaited(results: Sequence[Awaitable[Any]]) -> list[Any]:
    return await asyncio.gather(*results)


def _can_be_averaged(value: Any) -> bool:
    try:
        return math.fabs(value) <= MAX_MAGNITUDE
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False
