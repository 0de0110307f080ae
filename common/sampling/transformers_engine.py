"""Samples from the very weights that are being trained, with one prefill for each prompt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from common.errors import UserError
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.models.sharding import unpatched_linear
from common.sampling.cache import GroupCache
from common.sampling.draw import draw_tokens
from common.sampling.sampler import STOP_TEXT, Completion, Request


@dataclass
class _Row:
    ids: list[int]
    stream: np.random.Generator
    logprobs: list[float] = field(default_factory=list)
    stopped: bool = False

    def completion(self) -> Completion:
        new_ids = self.ids[-len(self.logprobs) :]
        return Completion(tuple(new_ids), tuple(self.logprobs), cut_off=not self.stopped)


class TransformersSampler:
    def __init__(self, policy: Policy, batch_tokens: int) -> None:
        self._policy = policy
        self._batch_tokens = batch_tokens
        self._closing_tokens: dict[int, bool] = {}

    def wake(self) -> None:
        """The weights are the trainer's own, so there is nothing to fetch or to free."""

    def sleep(self) -> None:
        pass

    def decode(self, ids: Sequence[int]) -> str:
        return self._policy.codec.decode(ids)

    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        completions: dict[int, list[Completion]] = {}
        with torch.no_grad(), self._policy.autocast(keep_casts=True), unpatched_linear():
            for batch in self._batches(requests, decoding):
                rows = iter(self._generate([part for _, part in batch], decoding))
                for number, part in batch:
                    done = [next(rows).completion() for _ in part.starts]
                    completions.setdefault(number, []).extend(done)
        return list(completions.values())

    def _batches(
        self, requests: Iterable[Request], decoding: Decoding
    ) -> Iterator[list[tuple[int, Request]]]:
        """Numbered requests. One that is above the budget by itself goes in parts."""
        batch: list[tuple[int, Request]] = []
        tokens = 0
        for number, request in enumerate(requests):
            prompt_tokens = len(request.prompt.ids)
            rows = max(1, (self._batch_tokens - prompt_tokens) // decoding.max_new_tokens)
            for first in range(0, len(request.starts), rows):
                starts = request.starts[first : first + rows]
                cost = prompt_tokens + len(starts) * decoding.max_new_tokens
                if batch and tokens + cost > self._batch_tokens:
                    yield batch
                    batch, tokens = [], 0
                batch.append((number, Request(request.prompt, starts)))
                tokens += cost
        if batch:
            yield batch

    def _generate(self, batch: Sequence[Request], decoding: Decoding) -> list[_Row]:
        policy = self._policy
        starts = [start for request in batch for start in request.starts]
        live = rows = [_Row(list(s.prefix), np.random.default_rng(s.seed)) for s in starts]
        pack = policy.pack([Tree(one.prompt, [s.prefix for s in one.starts]) for one in batch])
        cache = GroupCache(pack, decoding.max_new_tokens)
        hidden_RW = policy.hidden_states(policy.embed(pack), pack.positions, cache)[pack.last_R]
        positions = pack.positions[..., pack.last_R]
        while True:
            logprobs_RV = policy.head.distribution(hidden_RW, cache.offset_R, decoding)
            if decoding.greedy:
                ids_R = logprobs_RV.argmax(-1)
            else:
                ids_R = draw_tokens(logprobs_RV, [row.stream for row in live])
            chosen_R = logprobs_RV.gather(1, ids_R[:, None])[:, 0]
            if not chosen_R.isfinite().all():
                raise UserError("The model's output is not finite. Lower train.lr and start anew.")
            for row, token, logprob in zip(live, ids_R.tolist(), chosen_R.tolist(), strict=True):
                row.ids.append(token)
                row.logprobs.append(logprob)
                row.stopped = len(row.ids) > decoding.min_new_tokens and self._ends(row.ids)
            goes_on = [not row.stopped and len(row.ids) < decoding.max_new_tokens for row in live]
            if not any(goes_on):
                return rows
            order = cache.advance(goes_on)
            live, positions = [live[row] for row in order], positions[..., order] + 1
            hidden_RW = policy.hidden_states(policy.embed_tokens(ids_R[order]), positions, cache)

    def _ends(self, ids: list[int]) -> bool:
        last = ids[-1]
        if last in self._policy.codec.stop_ids:
            return True
        if last not in self._closing_tokens:
            self._closing_tokens[last] = STOP_TEXT[-1] in self.decode([last])
        if not self._closing_tokens[last]:
            return False
        # The tag spans at most a token for each character. One that closed before the least
        # length was reached does not count again.
        tail = ids[-len(STOP_TEXT) :]
        return self.decode(tail).count(STOP_TEXT) > self.decode(tail[:-1]).count(STOP_TEXT)
