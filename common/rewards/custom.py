"""A user's reward function, called as TRL calls it, or as verl does."""

import asyncio
import atexit
import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from common.data.question import Question
from common.errors import UserError
from common.importing import describe_error, place_of
from common.parallel.watchdog import watched
from common.rewards.logged import Logged
from common.rewards.term import Judgement, StepContext
from common.rewards.verl import VerlFunction, is_in_verls_shape
from common.sampling.rollout import Group, Response

STANDARD_ARGUMENTS = (
    *("prompts", "completions", "completion_ids", "images"),
    *("trainer_state", "log_metric", "log_extra"),
)
READ_AS_CHAT = ("string indices", "'str' object has no attribute 'get'")


@dataclass(frozen=True)
class TrainerState:
    """The part of TRL's `trainer_state` that schedules in reward functions read."""

    global_step: int = 0
    max_steps: int = 1

    @classmethod
    def of(cls, context: StepContext) -> "TrainerState":
        return cls(context.step - 1, context.steps)


class CustomTerm:
    def __init__(
        self, name: str, function: Callable[..., Any], questions: Iterable[Question], messages: bool
    ) -> None:
        """With `messages`, prompts and completions are chats, as in TRL's conversational format."""
        self._name, self._function, self._messages = name, function, messages
        self._columns = sorted({column for question in questions for column in _row(question)})
        offered = list(dict.fromkeys([*STANDARD_ARGUMENTS, *self._columns]))
        signature = inspect.signature(function)
        self._verl = None
        if is_in_verls_shape(signature, offered):
            self._verl = VerlFunction(name, function)
            return
        takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        self._arguments = [key for key in offered if takes_all or key in signature.parameters]
        try:
            signature.bind(**dict.fromkeys(self._arguments))
        except TypeError as error:
            raise UserError(
                f"reward.custom.{name} cannot be called ({error}). "
                f"It can take these keyword arguments: {', '.join(offered)}."
            ) from None

    @property
    def dataset_columns(self) -> list[str]:
        own = _row(Question("", "", (), None))
        return [name for name in self._columns if name not in own]

    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        # A call for each question, so that a fault can name it.
        return [
            self._judge_group(group, TrainerState.of(context) if context else _saved_state(group))
            for group in groups
        ]

    def _judge_group(self, group: Group, state: TrainerState) -> list[Judgement]:
        def fault(what: str) -> UserError:
            return UserError(f"{key}{where} {what}")

        key, where = f"reward.custom.{self._name}", f" on question {group.question.id}"
        logged = Logged(len(group.responses))
        with watched(key, where, place_of):
            try:
                returned = self._call(group, state, logged)
                if inspect.iscoroutine(returned):
                    returned = _event_loop().run(returned)
            except (Exception, SystemExit) as error:
                may_be_chat = not (self._messages or self._verl)
                is_chat = may_be_chat and any(sign in str(error) for sign in READ_AS_CHAT)
                hint = " If it reads completions as chats, set reward.custom_messages=true."
                raise fault(f"raised {describe_error(error)}.{hint * is_chat}") from error
        values = returned.tolist() if hasattr(returned, "tolist") else returned
        expected = len(group.responses)
        if not isinstance(values, list | tuple):
            raise fault(f"returned a {type(values).__name__}, not a list of {expected} numbers.")
        if len(values) != expected:
            raise fault(f"returned {len(values)} values for {expected} completions.")
        if self._verl:
            try:
                values = self._verl.take_scores(values, logged)
            except ValueError as error:
                raise fault(str(error)) from None
        for value in values:
            if value is not None and not _is_finite_number(value):
                other = "" if self._verl else ", or None"
                raise fault(f"returned {value!r}. Each value must be a finite number{other}.")
        means = logged.means()
        return [
            Judgement(None if value is None else float(value), logged.extras(n), means)
            for n, value in enumerate(values)
        ]

    def _call(self, group: Group, state: TrainerState, logged: Logged) -> Any:
        if self._verl:
            return self._verl(group, [_row(group.question, one) for one in group.responses])
        return self._function(**self._keywords(group, state, logged))

    def _keywords(self, group: Group, state: TrainerState, logged: Logged) -> dict[str, object]:
        def turn(role: str, text: str) -> object:
            return [{"role": role, "content": text}] if self._messages else text

        def asked() -> object:
            if not self._messages or group.prompt.system is None:
                return turn("user", group.prompt.text)
            turns = {"system": group.prompt.system, "user": group.prompt.text}
            return [{"role": role, "content": text} for role, text in turns.items()]

        responses = group.responses
        rows = [_row(group.question, response) for response in responses]
        available: dict[str, object] = {
            # Copies, so that a function that changes its arguments cannot change the dataset.
            **{key: [copy.deepcopy(row.get(key)) for row in rows] for key in self._columns},
            "images": [[image.copy() for image in group.prompt.images]] * len(responses),
            "prompts": [asked() for _ in responses],
            "completions": [turn("assistant", response.text) for response in responses],
            "completion_ids": [list(response.ids) for response in responses],
            "trainer_state": state,
            "log_metric": logged.log_metric,
            "log_extra": logged.log_extra,
        }
        return {key: available[key] for key in self._arguments}


@cache
def _event_loop() -> asyncio.Runner:
    """One for all calls, since a semaphore or a client stays with the loop that first used it."""
    runner = asyncio.Runner()
    atexit.register(runner.close)
    return runner


def _saved_state(group: Group) -> TrainerState:
    """A line of a run's rollouts says in which step it was rewarded."""
    saved = group.question.columns.get("trainer_state")
    if isinstance(saved, Mapping) and saved.keys() == {"global_step", "max_steps"}:
        return TrainerState(**saved)
    return TrainerState()


def _row(question: Question, response: Response | None = None) -> dict[str, object]:
    """The columns that every dataset has, and then the source's own under their own names."""
    return {
        "id": question.id,
        "question": question.text,
        "options": list(question.options),
        "answer": question.gold,
        "rationale": question.rationale,
        **question.columns,
        **(response.columns if response else {}),
        "gold": question.gold,
    }


def _is_finite_number(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False
