"""From hidden states to token probabilities, alike for the sampler and the trainer.

Axes: N tokens, W the model's width, V the vocabulary.
"""

from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from common.models import kernels
from common.models.linear import linear
from common.models.prompt import Decoding

MAX_LOGITS = 1 << 24  # 64 MB in float32


class Head(nn.Module):
    _banned: Tensor
    _stops: Tensor

    def __init__(
        self, projection: nn.Linear, banned_ids: Collection[int], stop_ids: Collection[int]
    ) -> None:
        super().__init__()
        # The weight and not the layer: ZeRO-3 gathers once for each module call, and workers
        # have different numbers of chunks.
        self.weight = projection.weight
        self.bias = projection.bias
        self.finish: Callable[[Tensor], Tensor] = lambda logits: logits
        """What the model itself does to its logits, such as scaling or capping them."""
        self.chunk_tokens = max(1, MAX_LOGITS // projection.out_features)
        self.is_fused = False
        self._vocabulary = projection.out_features
        for name, ids in ("_banned", banned_ids), ("_stops", stop_ids):
            listed = torch.tensor(sorted(ids), dtype=torch.long, device=self.weight.device)
            self.register_buffer(name, listed, persistent=False)

    def distribution(self, hidden_NW: Tensor, offset_N: Tensor, decoding: Decoding) -> Tensor:
        """Log-probs [N, V] for the tokens at these offsets in their responses."""
        logits_NV = self._logits(hidden_NW).float()
        if decoding.temperature != 1:
            logits_NV /= decoding.temperature
        logits_NV.index_fill_(1, self._banned, -torch.inf)
        if decoding.min_new_tokens:
            penalty_N1 = torch.where(offset_N[:, None] < decoding.min_new_tokens, -torch.inf, 0.0)
            logits_NV.index_add_(1, self._stops, penalty_N1.expand(-1, len(self._stops)))
        return logits_NV.log_softmax(-1)

    def forward(
        self, hidden_NW: Tensor, offset_N: Tensor, ids_N: Tensor, decoding: Decoding
    ) -> Tensor:
        """The log-probs [N] of the given tokens, with one chunk of logits in memory at a time."""

        def score(hidden: Tensor, offset: Tensor, ids: Tensor) -> Tensor:
            if self.is_fused:
                return self._fused_score(hidden, offset, ids, decoding)
            return self.distribution(hidden, offset, decoding).gather(1, ids[:, None])[:, 0]

        if len(ids_N) <= self.chunk_tokens:
            return score(hidden_NW, offset_N, ids_N)
        parts = (tensor.split(self.chunk_tokens) for tensor in (hidden_NW, offset_N, ids_N))
        chunks = zip(*parts, strict=True)
        return torch.cat([checkpoint(score, *chunk, use_reentrant=False) for chunk in chunks])

    def _logits(self, hidden_NW: Tensor) -> Tensor:
        logits_NV = linear(hidden_NW, self.weight, self.bias)
        finished_NV = self.finish(logits_NV)
        # The caller writes into them, and a cap may need its own output for its gradient.
        return logits_NV if finished_NV is logits_NV else finished_NV.clone()

    def _fused_score(
        self, hidden_NW: Tensor, offset_N: Tensor, ids_N: Tensor, decoding: Decoding
    ) -> Tensor:
        nothing_V = hidden_NW.new_zeros(self._vocabulary, dtype=torch.bool)
        logprobs_N: Tensor = kernels.token_logprobs(
            self._logits(hidden_NW),
            ids_N,
            offset_N < decoding.min_new_tokens,
            nothing_V.index_fill(0, self._banned, True),
            nothing_V.index_fill(0, self._stops, True),
            decoding.temperature,
        )
        return logprobs_N
