"""The keys and values for decoding, with each prompt stored and read once for all its rows.

A layer with a state has no keys. Each row has its own state, and its convolution's last inputs.

Axes: B prompts, G rows of a prompt, P prompt tokens, R live rows, T a row's own tokens,
H query heads, K key heads, U query heads per key head, D head size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from common.models.devices import to_device
from common.models.packing import Pack
from common.models.recurrence import Scan


@dataclass
class _LayerCache:
    """Keys and values are stacked on the first axis."""

    prompts_2BKPD: Tensor
    own_2RKTD: Tensor


class GroupCache:
    """An attention layout. A layer's first call prefills from the pack; later ones add a token."""

    def __init__(self, pack: Pack, capacity: int) -> None:
        self._pack = pack
        self._capacity = capacity
        self._layers: dict[int, _LayerCache] = {}
        self._tails: dict[int, Tensor] = {}
        self._states: dict[int, Tensor] = {}
        device = pack.ids_L.device
        trees = pack.layout.trees
        trunks_B = torch.tensor([tree.trunk for tree in trees])
        self._padding_BP = to_device(torch.arange(int(trunks_B.max())) >= trunks_B[:, None], device)
        self._trunks_B = to_device(trunks_B, device)
        self._prompt_R = pack.tree_L[pack.last_R]
        first_row_R = torch.searchsorted(self._prompt_R, self._prompt_R)
        self._slot_R = torch.arange(len(pack.last_R), device=device) - first_row_R
        self._slots = max(len(tree.branches) for tree in trees)
        self.offset_R = pack.offset_L[pack.last_R]
        """Where each row's newest token lies, which is also the offset of the one it predicts."""
        self._lengths = [length for tree in trees for length in tree.branches]

    def advance(self, live: list[bool]) -> list[int]:
        """Drop the finished rows and make room for a token. Returns the old number of each row."""
        count = sum(live)
        # The last live rows move into the holes, so that the rest of the cache is not copied.
        holes = [row for row in range(count) if not live[row]]
        movers = [row for row in range(count, len(live)) if live[row]]
        order = list(range(count))
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        if count < len(live):
            for layer in self._layers.values():
                layer.own_2RKTD[:, holes] = layer.own_2RKTD[:, movers]
                layer.own_2RKTD = layer.own_2RKTD[:, :count]
            for of_layers in self._tails, self._states:
                for number, of_rows in of_layers.items():
                    of_rows[holes] = of_rows[movers]
                    of_layers[number] = of_rows[:count]
            self._prompt_R, self._slot_R = self._prompt_R[order], self._slot_R[order]
            self.offset_R = self.offset_R[order]
        self.offset_R = self.offset_R + 1
        self._lengths = [self._lengths[row] + 1 for row in order]
        return order

    def attend(
        self, layer: int, q_LHD: Tensor, k_LHD: Tensor, v_LHD: Tensor, window: int | None = None
    ) -> Tensor:
        new_L2KD = torch.stack([k_LHD, v_LHD], 1)
        if layer in self._layers:
            return self._decode(self._layers[layer], q_LHD, new_L2KD, window)
        self._layers[layer] = self._prefill(new_L2KD)
        return self._pack.layout.attend(layer, q_LHD, k_LHD, v_LHD, window)

    def with_context(self, layer: int, tokens: Tensor, reach: int) -> tuple[Tensor, Tensor]:
        if layer not in self._tails:
            context = self._pack.layout.context(reach)
            row = context.row(tokens)
            self._tails[layer] = row[context.tails_RT]
            return row, context.places_L
        recent = torch.cat([self._tails[layer], tokens[:, None]], 1)
        self._tails[layer], row = recent[:, 1:], recent.flatten(0, 1)
        return row, torch.arange(reach, len(row), reach + 1, device=row.device)

    def recur(self, layer: int, scan: Scan, inputs: Sequence[Tensor]) -> Tensor:
        if layer not in self._states:
            outputs, self._states[layer] = self._pack.layout.batches.run(scan, inputs)
            return outputs
        outputs, self._states[layer] = scan([one[:, None] for one in inputs], self._states[layer])
        return outputs[:, 0]

    def _prefill(self, new_L2KD: Tensor) -> _LayerCache:
        pack, (_, _, heads, size) = self._pack, new_L2KD.shape
        prompts, prompt_tokens = self._padding_BP.shape
        cache = _LayerCache(
            new_L2KD.new_zeros(2, prompts, heads, prompt_tokens, size),
            new_L2KD.new_zeros(2, len(pack.last_R), heads, self._capacity, size),
        )
        shared, own = pack.layout.in_trunks, pack.layout.in_branches
        cache.prompts_2BKPD[:, pack.tree_L[shared], :, pack.offset_L[shared]] = new_L2KD[shared]
        cache.own_2RKTD[:, pack.branch_L[own], :, pack.offset_L[own]] = new_L2KD[own]
        return cache

    def _decode(
        self, cache: _LayerCache, q_RHD: Tensor, new_R2KD: Tensor, window: int | None
    ) -> Tensor:
        rows, _, key_heads, size = new_R2KD.shape
        cache.own_2RKTD[:, torch.arange(rows, device=q_RHD.device), :, self.offset_R] = new_R2KD
        q_RKUD = q_RHD.unflatten(1, (key_heads, -1))
        longest = max(self._lengths)
        offset_T = torch.arange(longest, device=q_RHD.device)
        hidden_RT = offset_T > self.offset_R[:, None]
        if window:
            hidden_RT |= offset_T <= self.offset_R[:, None] - window
        own, own_mass = _attend(q_RKUD, cache.own_2RKTD[..., :longest, :], hidden_RT[:, None])

        hidden_BGP = self._padding_BP[:, None]
        if window:
            hidden_BGP = (hidden_BGP | self._left_behind(window)).repeat_interleave(
                q_RKUD.size(2), 1
            )
        q_BKGUD = q_RHD.new_zeros(
            len(self._padding_BP), key_heads, self._slots, q_RKUD.size(2), size
        )
        q_BKGUD[self._prompt_R, :, self._slot_R] = q_RKUD
        shared, shared_mass = (
            part.unflatten(2, (self._slots, -1))[self._prompt_R, :, self._slot_R]
            for part in _attend(q_BKGUD.flatten(2, 3), cache.prompts_2BKPD, hidden_BGP)
        )
        # One softmax over both parts weights each part's result by its share of the mass.
        mixed = own.float().lerp(shared.float(), (shared_mass - own_mass).sigmoid())
        return mixed.flatten(1, 2).to(q_RHD.dtype)

    def _left_behind(self, window: int) -> Tensor:
        """[B, G, P]: the prompt's tokens that each row's window has passed."""
        prompts, tokens = self._padding_BP.shape
        offset_BG = self.offset_R.new_zeros(prompts, self._slots)
        offset_BG[self._prompt_R, self._slot_R] = self.offset_R
        place_BG = self._trunks_B[:, None] + offset_BG
        return torch.arange(tokens, device=place_BG.device) <= place_BG[..., None] - window


def _attend(queries: Tensor, keys_and_values: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """Attention over one part of the keys, and the log of that part's unnormalised mass."""
    keys, values = keys_and_values
    # Finite, since a window may hide a whole prompt, which must then have no mass and not a NaN.
    lowest = torch.finfo(torch.float32).min
    scores = (queries @ keys.mT).float().masked_fill_(hidden[:, None], lowest)
    weights = scores.softmax(-1)
    log_mass = scores.amax(-1, keepdim=True) - weights.amax(-1, keepdim=True).log()
    return weights.to(values.dtype) @ values, log_mass
