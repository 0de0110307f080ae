"""Layers that carry a state along the row, on a pack: each branch starts from its trunk's state.

Axes: L packed tokens, C channels, B sequences, T tokens of a sequence, R branches over all trees.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from common.models.devices import to_device
from common.models.picking import pick_tokens

Scan = Callable[[Sequence[Tensor], Tensor | None], tuple[Tensor, Tensor]]
"""From inputs [B, T, ...] and any states [B, ...] to the outputs and the states at the end.

A token whose inputs are all zero must leave the state as it is, since that is the padding.
"""

# The kernels pad a sequence to a multiple of this in any case.
CHUNK = 64


@dataclass(frozen=True)
class Context:
    """A row in which each trunk and branch has the tokens that lead up to it in front of it."""

    sources: Tensor
    """For each of its places, the packed token. The one after the pack's last stands for zeros."""
    places_L: Tensor
    tails_RT: Tensor
    """The places of the tokens that lead up to whatever follows each branch."""

    @staticmethod
    def of(
        trunks: Sequence[Tensor],
        branches: Sequence[Sequence[Tensor]],
        reach: int,
        device: torch.device,
    ) -> "Context":
        blanks = torch.full((reach,), _length(branches))
        parts, places, tails, end = [], [], [], 0
        for trunk, of_tree in zip(trunks, branches, strict=True):
            lead = torch.cat([blanks, trunk])[len(trunk) :]
            for number, own in enumerate([trunk, *of_tree]):
                parts += [lead if number else blanks, own]
                end += reach + len(own)
                places.append(torch.arange(end - len(own), end))
                if number:
                    tails.append(torch.arange(end - reach, end))
        indices = torch.cat(parts), torch.cat(places), torch.stack(tails)
        return Context(*(to_device(index, device) for index in indices))

    def row(self, tokens_LC: Tensor) -> Tensor:
        return pick_tokens(_with_blank(tokens_LC), self.sources)


class Batches:
    """A pack's trunks, and then its branches, in padded batches.

    The lengths in a batch are within a factor of two, so one long response does not pad all others.
    """

    def __init__(
        self, trunks: Sequence[Tensor], branches: Sequence[Sequence[Tensor]], device: torch.device
    ) -> None:
        blank = _length(branches)
        flat = [branch for of_tree in branches for branch in of_tree]
        of_trunks, of_branches = _by_length(trunks), _by_length(flat)
        padded = [
            pad_sequence([sequences[n] for n in batch], batch_first=True, padding_value=blank)
            for sequences, batches in ((trunks, of_trunks), (flat, of_branches))
            for batch in batches
        ]
        self._shapes = [batch.shape for batch in padded]
        sources = torch.cat([batch.flatten() for batch in padded])
        self._sources = to_device(sources, device)
        self._places_L = to_device(sources.argsort()[:blank], device)
        tree_R = torch.tensor([tree for tree, of_tree in enumerate(branches) for _ in of_tree])
        trunk_R = _ranks(of_trunks)[tree_R]
        self._starts = [to_device(trunk_R[batch], device) for batch in of_branches]
        self._ends_R = to_device(_ranks(of_branches), device)

    def run(self, scan: Scan, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """From inputs [L, ...] to the outputs [L, ...] and each branch's last state."""
        batches = list(zip(*map(self._batched, inputs), strict=True))
        first_branch = len(batches) - len(self._starts)
        of_trunks = [scan(batch, None) for batch in batches[:first_branch]]
        states = torch.cat([state for _, state in of_trunks])
        of_branches = [
            scan(batch, states.index_select(0, starts))
            for batch, starts in zip(batches[first_branch:], self._starts, strict=True)
        ]
        outputs = torch.cat([output.flatten(0, 1) for output, _ in of_trunks + of_branches])
        ends = torch.cat([state for _, state in of_branches])
        return outputs.index_select(0, self._places_L), ends.index_select(0, self._ends_R)

    def _batched(self, tokens: Tensor) -> list[Tensor]:
        padded = _with_blank(tokens).index_select(0, self._sources)
        parts = padded.split([shape.numel() for shape in self._shapes])
        return [torch.unflatten(p, 0, shape) for p, shape in zip(parts, self._shapes, strict=True)]


def _by_length(sequences: Sequence[Tensor]) -> list[list[int]]:
    def size(number: int) -> int:
        return (max(0, len(sequences[number]) - 1) // CHUNK).bit_length()

    return [list(batch) for _, batch in groupby(sorted(range(len(sequences)), key=size), size)]


def _ranks(batches: Sequence[Sequence[int]]) -> Tensor:
    """Where each sequence lies once the batches are joined."""
    return torch.tensor([number for batch in batches for number in batch]).argsort()


def _length(branches: Sequence[Sequence[Tensor]]) -> int:
    return int(branches[-1][-1][-1]) + 1


def _with_blank(tokens: Tensor) -> Tensor:
    return pad(tokens, (0, 0) * (tokens.dim() - 1) + (0, 1))
