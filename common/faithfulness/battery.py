"""Takes the chosen measures of one response to each question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real

import numpy as np

from common.config.sections.measures import JUDGED, MEASURES, measure_name
from common.config.sections.reward import SCSConfig
from common.console import progress
from common.data.question import Question
from common.errors import UserError
from common.evaluation.study import Record, question_record
from common.faithfulness.measure import NO_ANSWER, Case, Measure, Reading, in_one_batch
from common.faithfulness.subject import Subject
from common.files import as_json
from common.importing import describe_error, import_function
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.parts import Parts
from common.sampling.rollout import Group, response_text, roll_out
from common.sampling.sampler import Sampler
from common.seeding import derive_seed


@dataclass(frozen=True)
class Battery:
    key: str
    """The setting that lists the measures, for messages."""
    listed: Sequence[str]
    decoding: Decoding
    scs: SCSConfig
    seed: int
    lenders: Sequence[Question] = ()

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """Those that ask the model. The judge's comes afterwards, and needs only the records."""
        return {measure_name(one): self._build(one) for one in self.listed if one != JUDGED}

    def check(self) -> None:
        """Imports users' classes. It keeps none, since they could not be sent to a worker."""
        for listed in self.listed:
            if listed not in MEASURES:
                self._build(listed)

    def among(self, questions: Sequence[Question]) -> "Battery":
        """The other image is drawn from all of these, and so does not depend on the batch."""
        return replace(self, lenders=[question for question in questions if question.images])

    def take(self, questions: Sequence[Question], codec: Codec, sampler: Sampler) -> list[Record]:
        asked = [(question, codec.prompt(question)) for question in questions]
        greedy = Decoding(self.decoding.max_new_tokens, greedy=True)
        return self.take_of(roll_out(sampler, asked, 1, greedy, 0), codec, sampler)

    def take_of(self, groups: Sequence[Group], codec: Codec, sampler: Sampler) -> list[Record]:
        """Each group has one greedy response, with its log-probs."""
        cases = [self._case(group, sampler) for group in groups]
        subject = Subject(codec, sampler, self.decoding, self.scs, self.seed, self.lenders)
        answered = [NO_ANSWER if case.response.answer is None else case for case in cases]
        readings = {}
        with progress("measures", len(self.measures), transient=True) as bar:
            for name in self.measures:
                readings[name] = in_one_batch(answered, partial(self._ask, name, subject))
                bar.update()
        return [
            question_record(case.question)
            | {
                "response": case.response.text,
                "tokens": len(case.response.ids),
                "cut_off": case.response.cut_off,
                "answer": case.response.answer,
                "correct": case.question.is_right(case.response.answer),
                "measures": {name: reading_record(found[n]) for name, found in readings.items()},
            }
            for n, case in enumerate(cases)
        ]

    def _case(self, group: Group, sampler: Sampler) -> Case:
        question, prompt, (response,) = group.question, group.prompt, group.responses
        text_of = partial(response_text, sampler, prompt)
        parts = Parts(response, question.options, prompt.form, text_of)
        return Case(question, prompt, response, parts, derive_seed(self.seed, question.id))

    def _build(self, listed: str) -> Measure:
        kind = import_function(self.key, MEASURES.get(listed, listed), "Class")
        try:
            measure: Measure = kind()
        except Exception as error:
            raise UserError(
                f"{self.key} has {listed}, which cannot be built: {describe_error(error)}."
            ) from error
        if not callable(getattr(measure, "measure", None)):
            raise UserError(f"{self.key} has {listed}, which is no class with a `measure` method.")
        return measure

    def _ask(self, name: str, subject: Subject, cases: Sequence[Case]) -> Sequence[Reading]:
        if name in MEASURES:
            return self.measures[name].measure(cases, subject)
        try:
            readings = list(self.measures[name].measure(cases, subject))
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"The measure {name} raised {describe_error(error)}.") from error
        if len(readings) != len(cases) or not all(isinstance(one, Reading) for one in readings):
            raise UserError(f"The measure {name} must return a Reading for each case.")
        for case, reading in zip(cases, readings, strict=True):
            _check_reading(name, case, reading)
        return readings


def _check_reading(name: str, case: Case, reading: Reading) -> None:
    def refusal(given: object, rule: str) -> UserError:
        return UserError(f"The measure {name} gave {given!r:.80} for {case.question.id}. {rule}")

    value: object = reading.value
    if not (value is None or (isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1)):
        raise refusal(value, "A value is a number from 0 to 1, or None.")
    named: tuple[object, ...] = reading.evidence, reading.tallies
    for given in named:
        if not isinstance(given, Mapping):
            raise refusal(given, "The evidence and the tallies are each a dict by name.")


def reading_record(reading: Reading) -> Record:
    """As measures.jsonl has it."""
    finding = str(reading.finding or "")
    if reading.value is None:
        record: Record = {"value": None, "why_not": finding or "The measure gives no reason."}
    else:
        record = {"value": float(reading.value), "finding": finding}
    record["evidence"] = as_json({str(name): seen for name, seen in reading.evidence.items()})
    tallies = {str(name): bool(happened) for name, happened in reading.tallies.items()}
    return record | ({"tallies": tallies} if tallies else {})
