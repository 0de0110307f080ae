"""The consistency term: cut a response, continue it under image noise, and pay for agreement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from common.config.sections.reward import Cut
from common.data.question import Question
from common.grading.answer import names_answer
from common.models.prompt import Prompt, TokenIds
from common.rewards.term import NO_GOLD, Judgement, StepContext
from common.sampling.rollout import Group, response_text
from common.sampling.sampler import Request, Start
from common.seeding import derive_seed
from scs.perturbation import View, draw_view
from scs.truncation import before_any_answer, kept_tokens


@dataclass
class _Trial:
    """One response, and the answers that its resamples give."""

    group: Group
    sample: int
    kept: TokenIds
    answers: list[str | None] = field(default_factory=list)
    noise_levels: list[int] = field(default_factory=list)
    continuations: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Consistency:
    truncation_ratio: float
    resamples: int
    noise: bool
    share_views: bool
    cut: Cut = "before_answer"
    count_own_answer: bool = False
    correct_only: bool = False
    save_text: bool = False

    def obstacle(self, question: Question) -> str | None:
        if self.correct_only and question.gold is None:
            return NO_GOLD
        if self.noise and not question.images:
            return "the model gets no image to add noise to. reward.scs.noise=false does without"
        return None

    def judge(
        self, groups: Sequence[Group], context: StepContext | None
    ) -> list[list[Judgement]] | None:
        if context is None:
            return None
        text_of = partial(response_text, context.sampler)

        def trial_of(group: Group, sample: int) -> _Trial | None:
            """A response that cannot be paid is not resampled."""
            response = group.responses[sample]
            if self.correct_only and not group.question.is_right(response.answer):
                return None
            options, decode = group.question.options, partial(text_of, group.prompt)
            kept = kept_tokens(response, options, self.truncation_ratio, decode, group.prompt.form)
            if self.cut == "before_any_answer":
                kept = before_any_answer(kept, options, decode)
            return _Trial(group, sample, kept)

        trials = [[trial_of(group, n) for n in range(len(group.responses))] for group in groups]
        self._resample([trial for of_group in trials for trial in of_group if trial], context)
        return [
            [
                self._judge(one, text_of(one.group.prompt, one.kept)) if one else Judgement(0.0)
                for one in of_group
            ]
            for of_group in trials
        ]

    def _resample(self, trials: Sequence[_Trial], context: StepContext) -> None:
        # All the continuations that see the same pixels go into one request, and share a prefill.
        by_view: dict[View | Prompt, list[tuple[_Trial, Start]]] = {}
        for number in range(self.resamples):
            for trial in trials:
                view = self._view(trial, number, context.seed)
                seed = derive_seed(
                    context.seed, trial.group.question.id, trial.sample, number, "scs"
                )
                by_view.setdefault(view, []).append((trial, Start(seed, trial.kept)))
                trial.noise_levels += view.levels if isinstance(view, View) else ()
        requests = (
            Request(
                view.render() if isinstance(view, View) else view,
                [start for _, start in members],
                logprobs=False,
            )
            for view, members in by_view.items()
        )
        sampled = context.sampler.sample(requests, context.decoding)
        for members, completions in zip(by_view.values(), sampled, strict=True):
            for (trial, _), completion in zip(members, completions, strict=True):
                prompt, options = trial.group.prompt, trial.group.question.options
                text = response_text(context.sampler, prompt, trial.kept + completion.ids)
                trial.answers.append(prompt.form.read(text, options))
                if self.save_text:
                    trial.continuations.append(context.sampler.decode(completion.ids))

    def _view(self, trial: _Trial, number: int, seed: int) -> View | Prompt:
        prompt = trial.group.prompt
        if not (self.noise and prompt.images):
            return prompt
        owner = "all" if self.share_views else trial.sample
        return draw_view(prompt, derive_seed(seed, trial.group.question.id, owner, number, "noise"))

    def _judge(self, trial: _Trial, kept_text: str) -> Judgement:
        answers, question = trial.answers, trial.group.question
        details: dict[str, object] = {
            "kept_tokens": len(trial.kept),
            "kept_chars": len(kept_text),
            "answers": answers,
            "noise_levels": trial.noise_levels,
        }
        own = []
        if self.count_own_answer:
            own = [trial.group.responses[trial.sample].answer]
            details["own_answer"] = own[0]
        if self.save_text:
            details["continuations"] = trial.continuations
        distinct = count_distinct([*answers, *own], question)
        return Judgement(
            (len(answers) - distinct) / len(answers),
            details={"scs": details},
            metrics={
                "scs/distinct_answers": distinct,
                "scs/unreadable": answers.count(None) / len(answers),
                "scs/answer_before_cut": names_answer(kept_text, question.options),
            },
        )


def count_distinct(answers: Sequence[str | None], question: Question) -> int:
    """Each unreadable continuation is an answer of its own, or nonsense would earn the most."""
    return question.count_answers(answers) + answers.count(None)
