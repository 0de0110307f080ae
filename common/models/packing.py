"""Lays prompts and the tokens that follow them into one row, with each prompt in it once.

Every branch starts with a copy of the prompt's last token. The model's output at the branch's
i-th token then predicts the response's i-th, and no branch is empty.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from common.models.attention import PackLayout, TreeLayout
from common.models.devices import to_device
from common.models.prompt import Prompt, TokenIds


@dataclass(frozen=True)
class Tree:
    prompt: Prompt
    branches: Sequence[TokenIds]


@dataclass(frozen=True)
class Pack:
    """Axes: L packed tokens, R branches over all trees."""

    prompts: list[Prompt]
    ids_L: Tensor
    positions: Tensor
    """As the language model takes them: [..., 1, L]."""
    tree_L: Tensor
    branch_L: Tensor
    """The number of the token's branch, counted over the pack, or -1 in a trunk."""
    offset_L: Tensor
    """The token's place in its trunk or branch."""
    last_R: Tensor
    """Where in the row each branch ends."""
    layout: PackLayout


def pack_trees(
    trees: Sequence[Tree],
    prompt_positions: Callable[[Prompt], Tensor],
    device: torch.device,
    two_way_spans: Callable[[Prompt], Sequence[range]] = lambda prompt: (),
) -> Pack:
    ids: list[int] = []
    places: list[tuple[int, int, int]] = []
    last: list[int] = []
    positions, layouts = [], []
    for number, tree in enumerate(trees):
        *trunk, joint = tree.prompt.ids
        ids += trunk
        places += [(number, -1, offset) for offset in range(len(trunk))]
        lengths = [len(branch) + 1 for branch in tree.branches]
        for branch, length in zip(tree.branches, lengths, strict=True):
            ids += [joint, *branch]
            places += [(number, len(last), offset) for offset in range(length)]
            last.append(len(ids) - 1)
        of_prompt = prompt_positions(tree.prompt)
        offsets = torch.cat([torch.arange(length) for length in lengths])
        positions += [of_prompt[..., :-1], of_prompt[..., -1:] + offsets]
        layouts.append(TreeLayout(len(trunk), lengths, device, two_way_spans(tree.prompt)))
    tree_L, branch_L, offset_L = to_device(torch.tensor(places), device).unbind(1)
    return Pack(
        prompts=[tree.prompt for tree in trees],
        ids_L=to_device(torch.tensor(ids), device),
        positions=to_device(torch.cat(positions, -1), device),
        tree_L=tree_L,
        branch_L=branch_L,
        offset_L=offset_L,
        last_R=to_device(torch.tensor(last), device),
        layout=PackLayout(layouts),
    )
