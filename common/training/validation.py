"""Greedy accuracy on held-out questions, and how faithful the reasoning is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TypeVar

from common.config.sections.measures import COMPARED, SAMPLED_FIGURES
from common.console import progress
from common.data.question import Question
from common.evaluation.study import Record
from common.lab.checker import check_record, fault_rates
from common.lab.sampled import SampledCheck, sampled_figures
from common.models.answer_form import form_for
from common.models.codec import Codec
from common.parallel.world import World
from common.sampling.rollout import Group, Response, answer_greedily
from common.sampling.sampler import Engine
from common.training.breakdown import Slice, summarize_slices
from common.training.measuring import Measuring

# Bounds the images that are in memory at once.
QUESTIONS_AT_A_TIME = 128

Result = TypeVar("Result")


@dataclass(frozen=True)
class Validation:
    figures: dict[str, float]
    checked: list[Record] = field(default_factory=list)
    """A record of each response whose reasoning the lab's checker has read."""
    measured: list[Record] = field(default_factory=list)


@dataclass(frozen=True)
class Validator:
    questions: Sequence[Question]
    """The run's own, which alone give `accuracy`, and so choose best/."""
    codec: Codec
    engine: Engine
    max_new_tokens: int
    world: World
    checks_reasoning: bool
    further: Sequence[Question] = ()
    """Those of `dataset.validation_sets`."""
    slices: Sequence[Slice] = ()
    measuring: Measuring | None = None
    sampled_check: SampledCheck | None = None

    @property
    def has_questions(self) -> bool:
        return bool(self.questions or self.further)

    def __call__(self) -> tuple[dict[str, float], list[dict[str, object]]]:
        """The figures, and a record of each response whose reasoning was checked."""
        validation = self.validate()
        return validation.figures, validation.checked

    def validate(self) -> Validation:
        self.world.in_concert(self.engine.wake)
        responses, grades = {}, {}
        # Apart, since a batch's company changes its rounding, and must not change best/.
        for asked in filter(None, (self.questions, self.further)):
            # Graded where it was sampled, so that every worker has the same figures.
            graded = self.world.divide(asked, self._grade)
            for question, (response, is_right) in zip(asked, graded, strict=True):
                responses[question.id] = response
                grades[question.id] = self._grades(question, response, is_right)
        own = [grades[question.id] for question in self.questions]
        figures = {name: fmean(of[name] for of in own) for name in (own[0] if own else ())}
        checked = [
            check_record(question, responses[question.id].text, responses[question.id].answer)
            for question in (self.questions if self.checks_reasoning else ())
        ]
        sampled = self._check_sampled(self.sampled_check) if self.sampled_check else []
        figures |= fault_rates(checked) | sampled_figures(sampled)
        checked += sampled
        for one in self.slices:
            figures |= one.figures(grades)
        if not self.measuring:
            return Validation(figures, checked)
        measured = self._measure(self.measuring, responses)
        return Validation(figures | self.measuring.figures(measured), checked, measured)

    def describe(self, figures: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        """The console's lines, each after its heading."""
        if "accuracy" in figures:
            shown = f"{figures['accuracy']:.1%} right, {figures['format']:.1%} well formatted"
            if "unfaithful" in figures:
                shown += f", {figures['unfaithful']:.1%} of the right ones unfaithful"
            if "sampled_unfaithful" in figures:
                shown += f" ({figures['sampled_unfaithful']:.1%} when sampled)"
            yield "validation", shown
        if names := [one.name for one in self.slices if not one.by]:
            yield "right by set", ", ".join(f"{n} {figures[f'{n}/accuracy']:.1%}" for n in names)
        if self.measuring:
            yield "faithfulness", ", ".join(self.measuring.describe(figures))

    def summarize(
        self, before: Mapping[str, float], after: Mapping[str, float]
    ) -> dict[str, object]:
        compared = {
            f"{name}_{when}": figures.get(name)
            for name in (*COMPARED, *(SAMPLED_FIGURES if self.sampled_check else ()))
            if name != "unfaithful" or self.checks_reasoning
            for when, figures in [("before", before), ("after", after)]
        }
        return {
            "validation_questions": len(self.questions),
            **compared,
            **summarize_slices(self.slices, before, after),
            **(self.measuring.summarize(before, after) if self.measuring else {}),
        }

    def _grades(self, question: Question, response: Response, is_right: bool) -> dict[str, bool]:
        return {
            "accuracy": is_right,
            "format": form_for(self.codec.wording, question.options).is_kept(response.text),
            "unreadable": response.answer is None,
            "cut_off": response.cut_off,
        }

    def _grade(self, questions: Sequence[Question]) -> list[tuple[Response, bool]]:
        measured = {asked.id for asked in self.measuring.questions} if self.measuring else set()

        def answer(part: Sequence[Question]) -> list[tuple[Response, bool]]:
            logprobs = any(question.id in measured for question in part)
            return answer_greedily(part, self.codec, self.engine, self.max_new_tokens, logprobs)

        return self._in_parts("validation", answer, questions)

    def _check_sampled(self, check: SampledCheck) -> list[Record]:
        sample = partial(check.records, codec=self.codec, sampler=self.engine)
        by_question = self.world.divide(self.questions, partial(self._in_parts, "samples", sample))
        return [record for records in by_question for record in records]

    def _measure(self, measuring: Measuring, responses: Mapping[str, Response]) -> list[Record]:
        def take(part: Sequence[Question]) -> list[Record]:
            groups = [Group(one, self.codec.prompt(one), [responses[one.id]]) for one in part]
            return measuring.battery.take_of(groups, self.codec, self.engine)

        records = self.world.divide(measuring.questions, partial(self._in_parts, "measures", take))
        if measuring.review:
            return self.world.on_main(partial(measuring.review, records))
        return records

    def _in_parts(
        self,
        label: str,
        work: Callable[[Sequence[Question]], list[Result]],
        questions: Sequence[Question],
    ) -> list[Result]:
        results = []
        starts = range(0, len(questions), QUESTIONS_AT_A_TIME)
        with (
            self.codec.reading_ahead(
                questions[n : n + QUESTIONS_AT_A_TIME] for n in starts
            ) as parts,
            progress(label, len(questions), transient=True) as bar,
        ):
            for part in parts:
                results += work(part)
                bar.update(len(part))
        return results
