"""Supervised updates, for `algorithm=sft` and the warm start."""

from collections.abc import Sequence
from statistics import fmean

from common.data.question import Question
from common.models.codec import Codec
from common.models.prompt import TokenIds
from common.training.attempt import Attempt
from common.training.batching import Example
from common.training.learner import Learner
from common.training.schedule import Update


def demonstration(question: Question) -> str:
    """Without a rationale there is only the answer to teach."""
    thinking = f"<think>{question.rationale}</think>" if question.rationale else ""
    return f"{thinking}<answer>{question.gold}</answer>"


def demonstration_ids(codec: Codec, question: Question) -> TokenIds:
    return (*codec.encode(demonstration(question)), codec.tokenizer.eos_token_id)


def imitate(
    learner: Learner,
    questions: Sequence[Question],
    updates: Sequence[Update],
    attempt: Attempt | None = None,
) -> dict[str, float]:
    attempt = attempt or Attempt()
    losses, norms = [], []
    for update in updates:
        examples = [_example(learner.backend.policy.codec, questions[n]) for n in update.questions]
        loss, _ = attempt.accumulate(
            learner, examples, lambda _, logprobs: -logprobs, len(examples)
        )
        losses.append(loss)
        norms.append(attempt.step(learner, update.rate))
    return {"loss": fmean(losses), "grad_norm": fmean(norms), "lr": updates[-1].rate}


def _example(codec: Codec, question: Question) -> Example:
    return Example(codec.prompt(question), demonstration_ids(codec, question))
