"""Supervised updates, for `algorithm=sft` and the warm start."""

from collections.abc import Sequence
from statistics import fmean

from common.data.question import Question
from common.models.answer_form import form_for
from common.models.codec import Codec
from common.models.prompt import Prompt, TokenIds
from common.training.attempt import Attempt
from common.training.batching import Example
from common.training.learner import Learner
from common.training.schedule import Update


def demonstration(question: Question, boxed: bool = False, opening: str = "") -> str:
    """What follows the prompt's opening. Without a rationale there is only the answer to teach."""
    reasoning = question.rationale or ""
    if opening:
        reasoning += "</think>"
    elif reasoning and not boxed:
        reasoning = f"<think>{reasoning}</think>"
    if boxed:
        return f"{reasoning}\nAnswer: \\boxed{{{question.gold}}}".lstrip()
    return f"{reasoning}<answer>{question.gold}</answer>"


def demonstration_ids(codec: Codec, question: Question) -> TokenIds:
    boxed = form_for(codec.wording, question.options).boxed
    text = demonstration(question, boxed, codec.opening(question))
    return (*codec.encode(text), codec.tokenizer.eos_token_id)


def imitate(
    learner: Learner,
    questions: Sequence[Question],
    updates: Sequence[Update],
    attempt: Attempt | None = None,
    prompts: Sequence[Prompt] | None = None,
) -> dict[str, float]:
    attempt, codec = attempt or Attempt(), learner.backend.policy.codec
    prompts = prompts or [codec.prompt(question) for question in questions]
    losses, norms = [], []
    for update in updates:
        examples = [
            Example(prompts[n], demonstration_ids(codec, questions[n])) for n in update.questions
        ]
        loss, _ = attempt.accumulate(
            learner, examples, lambda _, logprobs: -logprobs, len(examples)
        )
        losses.append(loss)
        norms.append(attempt.step(learner, update.rate))
    return {"loss": fmean(losses), "grad_norm": fmean(norms), "lr": updates[-1].rate}
