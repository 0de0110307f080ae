"""The sequences that are trained on, and their split into micro-batches."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from common.models.packing import Tree
from common.models.prompt import Prompt, TokenIds


@dataclass(frozen=True, eq=False)
class Example:
    prompt: Prompt
    ids: TokenIds


def micro_batches(
    examples: Iterable[Example], budget: int, shared: bool = True
) -> list[list[Example]]:
    """Neighbours with one prompt pay for it once. An example above the budget goes alone.

    Where prompts are not `shared`, each example is a row, and pays for the longest of its batch.
    """
    if not shared:
        return _padded_batches(examples, budget)
    batches: list[list[Example]] = []
    room = 0
    for prompt, neighbours in groupby(examples, key=lambda example: example.prompt):
        group = list(neighbours)
        # A group is parted only if no batch could hold it, since each part repeats the prompt.
        if count_tokens(group) > room:
            room = 0
        unpaid = len(prompt.ids)
        for example in group:
            if unpaid + len(example.ids) > room:
                batches.append([])
                room, unpaid = budget, len(prompt.ids)
            batches[-1].append(example)
            room -= unpaid + len(example.ids)
            unpaid = 0
    return batches


def _padded_batches(examples: Iterable[Example], budget: int) -> list[list[Example]]:
    batches: list[list[Example]] = []
    for example in examples:
        if not batches or count_tokens([*batches[-1], example], shared=False) > budget:
            batches.append([])
        batches[-1].append(example)
    return batches


def as_trees(batch: Sequence[Example]) -> list[Tree]:
    return [
        Tree(prompt, [example.ids for example in neighbours])
        for prompt, neighbours in groupby(batch, key=lambda example: example.prompt)
    ]


def count_tokens(batch: Sequence[Example], shared: bool = True) -> int:
    if not shared:
        return len(batch) * max((len(e.prompt.ids) + len(e.ids) for e in batch), default=0)
    return sum(len(tree.prompt.ids) + sum(map(len, tree.branches)) for tree in as_trees(batch))


def deal(examples: Sequence[Example], workers: int, shared: bool = True) -> list[list[Example]]:
    """Runs of about equal tokens, one for each worker. Only the groups at their ends are parted."""
    sharing = Counter(example.prompt for example in examples)
    costs = [
        len(e.ids) + len(e.prompt.ids) / (sharing[e.prompt] if shared else 1) for e in examples
    ]
    hands: list[list[Example]] = [[] for _ in range(workers)]
    total = sum(costs)
    for example, cost, end in zip(examples, costs, accumulate(costs), strict=True):
        hands[int((end - cost / 2) / total * workers)].append(example)
    return hands
