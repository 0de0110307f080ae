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
# Its exponential is 0 in float32.
LEAST_LOGPROB = -200.0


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

    def distribution(
        self, hidden_NW: Tensor, offset_N: Tensor, decoding: Decoding, ids_N: Tensor | None = None
    ) -> Tensor:
        """Log-probs [N, V] for the tokens at these offsets in their responses.

        Other weights may have sampled `ids_N`, so a nucleus is widened until it holds them.
        """
        logits_NV = self._logits(hidden_NW).float()
        if decoding.temperature != 1:
            logits_NV /= decoding.temperature
        logits_NV.index_fill_(1, self._banned, -torch.inf)
        if decoding.min_new_tokens:
            penalty_N1 = torch.where(offset_N[:, None] < decoding.min_new_tokens, -torch.inf, 0.0)
            logits_NV.index_add_(1, self._stops, penalty_N1.expand(-1, len(self._stops)))
        if decoding.has_nucleus:
            plain_NV = logits_NV.detach()
            least_N1 = _least_in_nucleus(plain_NV, decoding.top_k, decoding.top_p)
            if ids_N is not None:
                least_N1 = least_N1.minimum(plain_NV.gather(1, ids_N[:, None]))
            logits_NV.masked_fill_(plain_NV < least_N1, -torch.inf)
        return logits_NV.log_softmax(-1)

    def forward(
        self, hidden_NW: Tensor, offset_N: Tensor, ids_N: Tensor, decoding: Decoding
    ) -> Tensor:
        """The log-probs [N] of the given tokens, with one chunk of logits in memory at a time.

        With `decoding.entropy` the result is [N, 2]: a log-prob, and the entropy at its place.
        """

        def score(hidden: Tensor, offset: Tensor, ids: Tensor) -> Tensor:
            # Finding a nucleus takes the float32 logits that the kernels exist to avoid.
            if self.is_fused and not decoding.has_nucleus:
                return self._fused_score(hidden, offset, ids, decoding)
            logprobs_NV = self.distribution(hidden, offset, decoding, ids)
            chosen_N = logprobs_NV.gather(1, ids[:, None])[:, 0]
            return _with_entropy(chosen_N, lambda: _entropy(logprobs_NV), decoding)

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
        logits_NV = self._logits(hidden_NW)
        rules = (
            offset_N < decoding.min_new_tokens,
            nothing_V.index_fill(0, self._banned, True),
            nothing_V.index_fill(0, self._stops, True),
            decoding.temperature,
        )
        chosen_N = kernels.token_logprobs(logits_NV, ids_N, *rules)
        return _with_entropy(chosen_N, lambda: kernels.token_entropy(logits_NV, *rules), decoding)


def _with_entropy(logprobs_N: Tensor, entropy: Callable[[], Tensor], decoding: Decoding) -> Tensor:
    if decoding.entropy == "off":
        return logprobs_N
    with torch.set_grad_enabled(torch.is_grad_enabled() and decoding.entropy == "trained"):
        entropy_N = entropy()
    return torch.stack([logprobs_N, entropy_N], 1)


def _entropy(logprobs_NV: Tensor) -> Tensor:
    """A barred token would add 0 times infinity."""
    if torch.is_grad_enabled():
        return -(logprobs_NV.exp() * logprobs_NV.clamp_min(LEAST_LOGPROB)).sum(-1)
    # In the room that the logits have left, so that a metric does not raise the peak.
    return -logprobs_NV.exp().mul_(logprobs_NV).nansum(-1)


def _least_in_nucleus(logits_NV: Tensor, top_k: int, top_p: float) -> Tensor:
    """The least logit [N, 1] that is kept. As in vLLM, top-p is a share of what top-k leaves."""
    if 0 < top_k < logits_NV.size(1):
        ranked_NK = logits_NV.topk(top_k).values
    else:
        ranked_NK = logits_NV.sort(descending=True).values
    if top_p == 1:
        return ranked_NK[:, -1:]
    falls_short_NK = ranked_NK.softmax(-1).cumsum(-1)[:, :-1] < top_p
    return ranked_NK.gather(1, falls_short_NK.sum(-1, keepdim=True))
