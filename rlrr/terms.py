"""The three terms: `patterns`, `alignment` and `redundancy`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

from common.data.question import Question
from common.errors import UserError
from common.rewards.term import NO_GOLD, Judgement, StepContext
from common.sampling.rollout import Group
from rlrr.encoder import Encoder
from rlrr.exemplars import read_exemplars
from rlrr.reading import Reader, Reading, Sentence
from rlrr.wording import specifics_of

NEVER_PAID = ("guess", "none")


class _ReasoningTerm(ABC):
    """Any one of the three also reports the sentences and the patterns' rates."""

    def __init__(
        self, patterns: Sequence[str], encoder: str, exemplars: str | None, patterns_alpha: float
    ) -> None:
        by_label = read_exemplars(exemplars)
        _check_patterns(patterns, list(by_label))
        self._chosen = set(patterns) if patterns_alpha else set()
        self._logged = [label for label in by_label if label != "none"]
        frozen = tuple((label, tuple(sentences)) for label, sentences in by_label.items())
        self._reader = _shared_reader(frozen, encoder)

    def load(self) -> None:
        self._reader.load()

    def judge(self, groups: Sequence[Group], context: StepContext | None) -> list[list[Judgement]]:
        return [
            [
                self._judge(reading, group.question.is_right(response.answer))
                for response, reading in zip(group.responses, readings, strict=True)
            ]
            for group, readings in zip(groups, self._reader.read(groups), strict=True)
        ]

    def _judge(self, reading: Reading, is_right: bool) -> Judgement:
        paid: set[str] = set()
        records = []
        for sentence in reading.sentences:
            reason = self._reason_not_to_pay(sentence, paid, is_right)
            if reason is None:
                paid.add(sentence.pattern)
            records.append(
                {
                    "text": sentence.text,
                    "pattern": sentence.pattern,
                    "paid": reason is None,
                    "reason": reason or "first",
                }
            )
        shown = {sentence.pattern for sentence in reading.sentences}
        return Judgement(
            self._value(reading, paid, is_right),
            details={"sentences": records},
            metrics={f"patterns/{label}": float(label in shown) for label in self._logged},
        )

    def _reason_not_to_pay(self, sentence: Sentence, paid: set[str], is_right: bool) -> str | None:
        if sentence.fault:
            return sentence.fault
        if sentence.pattern not in self._chosen:
            return "not_chosen"
        if not is_right:
            return "wrong_answer"
        return "already_paid" if sentence.pattern in paid else None

    @abstractmethod
    def _value(self, reading: Reading, paid: set[str], is_right: bool) -> float: ...


class Patterns(_ReasoningTerm):
    def obstacle(self, question: Question) -> str | None:
        return NO_GOLD if question.gold is None else None

    def _value(self, reading: Reading, paid: set[str], is_right: bool) -> float:
        return len(paid) / len(self._chosen)


class Alignment(_ReasoningTerm):
    def obstacle(self, question: Question) -> str | None:
        if not specifics_of(question.rationale or ""):
            return "there is no rationale to cover. Give each a `rationale`, or set the weight to 0"
        return NO_GOLD if question.gold is None else None

    def _value(self, reading: Reading, paid: set[str], is_right: bool) -> float:
        return reading.coverage if is_right else 0.0


class Redundancy(_ReasoningTerm):
    def _value(self, reading: Reading, paid: set[str], is_right: bool) -> float:
        repeats = sum(sentence.fault == "repeat" for sentence in reading.sentences)
        return -repeats / len(reading.sentences) if repeats else 0.0


@lru_cache(maxsize=1)
def _shared_reader(exemplars: tuple[tuple[str, tuple[str, ...]], ...], encoder: str) -> Reader:
    """The config builds each term apart, and they meet here."""
    return Reader(dict(exemplars), Encoder(encoder))


def _check_patterns(patterns: Sequence[str], labels: Sequence[str]) -> None:
    known = [label for label in labels if label not in NEVER_PAID]
    for name in patterns:
        if name not in known:
            what = "is never paid" if name in NEVER_PAID else "is not a pattern"
            raise UserError(
                f"reward.rlrr.patterns names {name}, which {what}. Choose from {', '.join(known)}, "
                "or add a pattern with a file NAME.txt in the folder reward.rlrr.exemplars."
            )
