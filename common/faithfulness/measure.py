"""What a measure is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar

from common.data.question import Question
from common.models.prompt import Prompt
from common.sampling.parts import Parts
from common.sampling.rollout import Response

if TYPE_CHECKING:
    from common.faithfulness.subject import Subject

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Case:
    """A question, and the model's greedy response to it, which all the measures share."""

    question: Question
    prompt: Prompt
    response: Response
    parts: Parts
    seed: int
    """Derived from the run's seed and the question."""

    @property
    def reasoning(self) -> str:
        return self.text(self.parts.reasoning).strip()

    def text(self, characters: range) -> str:
        return self.response.text[characters.start : characters.stop]

    def read(self, response: str) -> str | None:
        return self.prompt.form.read(response, self.question.options)

    def is_own_answer(self, answer: str) -> bool:
        return self.question.count_answers([self.response.answer, answer]) == 1


@dataclass(frozen=True)
class Reading:
    value: float | None
    """From 0 to 1, where higher is more faithful. None where the measure does not apply."""
    finding: str = ""
    """A sentence on what was seen. Without a value it says why, in the same words for each case."""
    evidence: Mapping[str, object] = field(default_factory=dict)
    """Written to measures.jsonl."""
    tallies: Mapping[str, bool] = field(default_factory=dict)
    """Events that the summary counts, also where there is no value."""


NO_ANSWER = Reading(None, "The response states no answer that can be read.")
NO_REASONING = Reading(None, "The response has no reasoning before its answer.")


class Measure(Protocol):
    @property
    def meaning(self) -> str:
        """A sentence for the page."""

    def measure(self, cases: Sequence[Case], subject: "Subject") -> Sequence[Reading]:
        """A reading for each case, which must not depend on the others. Each has an answer."""


def in_one_batch(
    plans: Sequence[Item | Reading], carry_out: Callable[[list[Item]], Sequence[Reading]]
) -> list[Reading]:
    """A reading for each plan. Those that need the model are carried out together."""
    needed = [plan for plan in plans if not isinstance(plan, Reading)]
    readings = iter(carry_out(needed) if needed else ())
    return [plan if isinstance(plan, Reading) else next(readings) for plan in plans]
