"""Decoding on the shared path, where a prompt is stored and read once for all its rows."""

from collections.abc import Sequence

from torch import Tensor

from common.models.packing import Tree
from common.models.policy import Policy
from common.sampling.cache import GroupCache


class SharedDecoder:
    prefills_branches = True

    def __init__(self, policy: Policy, trees: Sequence[Tree], capacity: int) -> None:
        self._policy = policy
        pack = policy.pack(trees)
        self._cache = GroupCache(pack, capacity)
        hidden_LW = policy.hidden_states(policy.embed(pack), pack.positions, self._cache)
        self.hidden_RW = hidden_LW[pack.last_R]
        self.offset_R = self._cache.offset_R
        self._positions = pack.positions[..., pack.last_R]

    def keep(self, live: list[bool]) -> list[int]:
        order = self._cache.advance(live)
        self.offset_R, self._positions = self._cache.offset_R, self._positions[..., order] + 1
        return order

    def feed(self, ids_R: Tensor) -> None:
        embeddings_RW = self._policy.embed_tokens(ids_R)
        self.hidden_RW = self._policy.hidden_states(embeddings_RW, self._positions, self._cache)
