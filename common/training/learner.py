"""Runs the model over sequences in micro-batches, to measure them or to learn from them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from common.console import warn
from common.errors import UserError
from common.models.packing import Tree
from common.models.prompt import Decoding, Entropy, Prompt
from common.parallel.world import ALONE, World
from common.training.backend import Backend, Forward
from common.training.batching import Example, as_trees, deal, micro_batches
from common.training.losses import share_of_mean

MAX_BAD_UPDATES_IN_A_ROW = 3

TokenLosses = Callable[[Sequence[Example], Tensor], Tensor]
"""From a micro-batch and its tokens' log-probs to the loss of each token."""
Logprobs = dict[Example, Tensor]
"""In both, the log-probs have a second column where their entropy is asked for."""


class Learner:
    """Every worker is given all the examples, runs its share, and gets back all the results."""

    def __init__(
        self, backend: Backend, decoding: Decoding, micro_batch_tokens: int, world: World = ALONE
    ) -> None:
        self.backend = backend
        self.decoding = decoding
        self.micro_batch_tokens = micro_batch_tokens
        self.world = world
        self._bad_updates = 0
        letter = backend.policy.codec.encode("A")
        self._filler = [Tree(Prompt("", letter * 2, ()), [letter])]

    @torch.no_grad()
    def measure(
        self, forward: Forward, examples: Iterable[Example], entropy: Entropy = "off"
    ) -> Logprobs:
        return self._run(forward, list(examples), lambda *_: torch.zeros(()), entropy)[1]

    def accumulate(
        self,
        examples: Iterable[Example],
        token_losses: TokenLosses,
        sequences_in_update: int,
        divisor: int | None = None,
        entropy: Entropy = "off",
    ) -> tuple[float, Logprobs]:
        """Adds up the gradient. Returns the loss, and the log-probs that it came from."""

        def learn(batch: Sequence[Example], logprobs: Tensor) -> Tensor:
            if batch:
                lengths = [len(example.ids) for example in batch]
                losses = token_losses(batch, logprobs)
                loss = share_of_mean(losses, lengths, sequences_in_update, divisor)
            else:
                loss = 0 * logprobs.sum()
            self.backend.backward(loss)
            return loss.detach()

        return self._run(self.backend.forward, list(examples), learn, entropy)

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

    def _run(
        self,
        forward: Forward,
        examples: Sequence[Example],
        use: Callable[[Sequence[Example], Tensor], Tensor],
        entropy: Entropy,
    ) -> tuple[float, Logprobs]:
        shared = self.backend.policy.shares_prompts
        decoding = replace(self.decoding, entropy=entropy)
        hands = deal(examples, self.world.size, shared)
        plans = [micro_batches(hand, self.micro_batch_tokens, shared) for hand in hands]
        batches = plans[self.world.rank]
        if self.backend.policy.in_lockstep:
            # ZeRO hangs unless all workers make as many passes, and cannot step without one.
            batches += [[]] * (max(1, *map(len, plans)) - len(batches))
        self.backend.policy.codec.prefetch(e.prompt for batch in batches for e in batch)
        shares, found = [], []
        for batch in batches:
            logprobs = forward(as_trees(batch) or self._filler, decoding)
            shares.append(use(batch, logprobs))
            found += [logprobs.detach()] if batch else []
        # Read only now, so that the host prepares each pass while the GPU runs the one before.
        loss = sum((share.item() for share in shares), 0.0)
        values = [value for logprobs in found for value in logprobs.tolist()]
        losses, parts = zip(*self.world.gather((loss, values)), strict=True)
        everyones = torch.tensor([value for part in parts for value in part])
        by_example = everyones.split([len(example.ids) for example in examples])
        return sum(losses), dict(zip(examples, by_example, strict=True))
