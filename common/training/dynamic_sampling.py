"""Fills a step with groups in which a term varies, by asking further questions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from common.data.question import Question
from common.rewards.term import Judgement
from common.sampling.rollout import Group

JudgedGroup = tuple[Group, Sequence[Judgement]]
"""With what the term made of each response."""


@dataclass(frozen=True)
class Filled:
    kept: list[JudgedGroup]
    """If no group varied, those of the first round, which are logged and not learned from."""
    is_empty: bool
    rounds: int
    tokens: int
    """Of all the responses that were sampled."""
    metrics: dict[str, float]


def fill_step(
    batches: Iterable[Sequence[Question]],
    size: int,
    term: str,
    sample: Callable[[Sequence[Question], int], Sequence[JudgedGroup]],
) -> Filled:
    """Takes a batch for each round, and no more once `size` groups vary.

    `sample` is given a round's questions, and its number from 0.
    """
    first: list[JudgedGroup] = []
    varied: list[JudgedGroup] = []
    values: list[float] = []
    rounds = groups = tokens = 0
    for batch in batches:
        # A step that reaches into the next epoch may meet a question again.
        taken = {group.question.id for group, _ in varied}
        sampled = sample([question for question in batch if question.id not in taken], rounds)
        first = first or list(sampled)
        rounds, groups = rounds + 1, groups + len(sampled)
        for group, judgements in sampled:
            tokens += sum(len(response.ids) for response in group.responses)
            values += [one.value for one in judgements if one.value is not None]
            if len({one.value or 0.0 for one in judgements}) > 1:
                varied.append((group, judgements))
        if len(varied) >= size:
            break
    metrics = {
        "sampling/rounds": rounds,
        "sampling/varied": len(varied) / groups,
        "sampling/filled": min(1.0, len(varied) / size),
        # Among the groups that are kept, an accuracy could never come near 0 or 1.
        **({f"reward/{term}": fmean(values)} if values else {}),
    }
    return Filled(varied[:size] or first, not varied, rounds, tokens, metrics)
