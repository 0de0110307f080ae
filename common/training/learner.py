"""Runs the model over sequences in micro-batches, to measure them or to learn from them."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from common.errors import UserError
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.tracking.console import warn
from common.training.backend import Backend
from common.training.batching import Example, as_trees, micro_batches
from common.training.losses import share_of_mean

MAX_BAD_UPDATES_IN_A_ROW = 3

TokenLosses = Callable[[Sequence[Example], Tensor], Tensor]
"""From a micro-batch and its tokens' log-probs to the loss of each token."""
Logprobs = dict[Example, Tensor]


class Learner:
    def __init__(self, backend: Backend, decoding: Decoding, micro_batch_tokens: int) -> None:
        self.backend = backend
        self._decoding = decoding
        self._budget = micro_batch_tokens
        self._bad_updates = 0

    @torch.no_grad()
    def measure(self, policy: Policy, examples: Iterable[Example]) -> Logprobs:
        measured: Logprobs = {}
        for batch in micro_batches(examples, self._budget):
            measured |= _by_example(batch, policy(as_trees(batch), self._decoding))
        return measured

    def accumulate(
        self, examples: Iterable[Example], token_losses: TokenLosses, sequences_in_update: int
    ) -> tuple[float, Logprobs]:
        """Adds up the gradient. Returns the loss, and the log-probs that it came from."""
        total, measured = 0.0, {}
        for batch in micro_batches(examples, self._budget):
            logprobs = self.backend.policy(as_trees(batch), self._decoding)
            lengths = [len(example.ids) for example in batch]
            loss = share_of_mean(token_losses(batch, logprobs), lengths, sequences_in_update)
            self.backend.backward(loss)
            total += loss.item()
            measured.update(_by_example(batch, logprobs))
        return total, measured

    def step(self, rate: float) -> float:
        """Applies the gradient, and returns its norm before clipping."""
        norm = self.backend.step(rate)
        self._bad_updates = 0 if math.isfinite(norm) else self._bad_updates + 1
        if self._bad_updates >= MAX_BAD_UPDATES_IN_A_ROW:
            raise UserError(
                f"The gradient was not finite in {self._bad_updates} updates in a row. "
                "Lower train.lr, or try model.dtype=float32."
            )
        if self._bad_updates:
            warn(f"The gradient's norm is {norm}, so this update was skipped.")
        return norm


def _by_example(batch: Sequence[Example], logprobs: Tensor) -> Logprobs:
    parts = logprobs.detach().cpu().split([len(example.ids) for example in batch])
    return dict(zip(batch, parts, strict=True))
