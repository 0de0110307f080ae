"""Samples from the very weights that are being trained, with one prefill for each prompt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from common.errors import UserError
from common.models.devices import to_device
from common.models.general import GeneralPolicy
from common.models.general_decoder import GeneralDecoder, can_pick_rows
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.models.sharding import unpatched_linear
from common.sampling.draw import draw_tokens
from common.sampling.sampler import STOP_TEXT, Completion, Given, Request, Start
from common.sampling.shared_decoder import SharedDecoder


class Decoder(Protocol):
    """The model with its cache, for rows that grow by a token at a time."""

    prefills_branches: bool
    """Otherwise it starts at the prompts' ends, and is fed each row's prefix token by token."""
    hidden_RW: Tensor
    offset_R: Tensor
    """The offset in its response of the token that each row's state predicts."""

    def keep(self, live: list[bool]) -> list[int]:
        """Drops the other rows. Returns the old number of each row that is left."""

    def feed(self, ids_R: Tensor) -> None: ...


@dataclass
class _Row:
    ids: list[int]
    stream: np.random.Generator
    fed: int
    """How many of its ids the model has seen."""
    room: int
    """The most tokens that it may draw."""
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
        completions: list[list[Completion]] = []

        def asked() -> Iterator[Request]:
            for request in requests:
                completions.append([])
                yield request

        with torch.no_grad(), self._policy.autocast(keep_casts=True), unpatched_linear():
            for batch in self._batches(asked(), lambda _: decoding.max_new_tokens):
                rows = iter(self._generate([part for _, part in batch], decoding))
                for number, part in batch:
                    completions[number] += [next(rows).completion() for _ in part.starts]
        return completions

    def score(self, requests: Iterable[Given]) -> list[list[tuple[float, ...]]]:
        scores: list[list[tuple[float, ...]]] = []
        policy = self._policy

        def asked() -> Iterator[Request]:
            for given in requests:
                given.check(len(policy.codec.tokenizer), policy.banned_ids)
                scores.append([])
                yield Request(given.prompt, [Start(0, tuple(ids)) for ids in given.responses])

        with torch.no_grad(), unpatched_linear():
            for batch in self._batches(asked(), _longest_prefix):
                trees = [Tree(part.prompt, [s.prefix for s in part.starts]) for _, part in batch]
                # Not a call of the module, whose hooks are the trainer's.
                flat = iter(policy.forward(trees, Decoding(max_new_tokens=0)).tolist())
                for number, part in batch:
                    scores[number] += [tuple(islice(flat, len(s.prefix))) for s in part.starts]
        return scores

    def _batches(
        self, requests: Iterable[Request], longest: Callable[[Request], int]
    ) -> Iterator[list[tuple[int, Request]]]:
        """Numbered requests. One that is above the budget by itself goes in parts."""
        batch: list[tuple[int, Request]] = []
        tokens = 0
        for number, request in enumerate(requests):
            prompt_tokens, row_tokens = len(request.prompt.ids), longest(request)
            if not self._policy.shares_prompts:
                # transformers' cache has a copy of the prompt for each row.
                prompt_tokens, row_tokens = 0, prompt_tokens + row_tokens
            rows = max(1, (self._batch_tokens - prompt_tokens) // row_tokens)
            for first in range(0, len(request.starts), rows):
                starts = request.starts[first : first + rows]
                cost = prompt_tokens + len(starts) * row_tokens
                if batch and tokens + cost > self._batch_tokens:
                    yield batch
                    batch, tokens = [], 0
                batch.append((number, Request(request.prompt, starts)))
                tokens += cost
        if batch:
            yield batch

    @cached_property
    def _can_pick_rows(self) -> bool:
        return isinstance(self._policy, GeneralPolicy) and can_pick_rows(self._policy)

    def _generate(self, batch: Sequence[Request], decoding: Decoding) -> list[_Row]:
        policy = self._policy
        trees = [Tree(one.prompt, [start.prefix for start in one.starts]) for one in batch]
        decoder: Decoder = (
            GeneralDecoder(policy, trees, self._can_pick_rows)
            if isinstance(policy, GeneralPolicy)
            else SharedDecoder(policy, trees, decoding.max_new_tokens)
        )
        live = rows = [
            _Row(
                list(s.prefix),
                np.random.default_rng(s.seed),
                len(s.prefix) * decoder.prefills_branches,
                s.room(decoding),
            )
            for request in batch
            for s in request.starts
        ]
        while True:
            self._draw(live, decoder, decoding)
            goes_on = [
                not row.logprobs or not (row.stopped or len(row.logprobs) >= row.room)
                for row in live
            ]
            if not any(goes_on):
                return rows
            live = [live[number] for number in decoder.keep(goes_on)]
            decoder.feed(to_device(torch.tensor([row.ids[row.fed] for row in live]), policy.device))
            for row in live:
                row.fed += 1

    def _draw(self, live: Sequence[_Row], decoder: Decoder, decoding: Decoding) -> None:
        """Adds a token to each row that the model has read to its end."""
        numbers = [number for number, row in enumerate(live) if row.fed == len(row.ids)]
        if not numbers:
            return
        rows, picked = [live[n] for n in numbers], numbers if len(numbers) < len(live) else ...
        logprobs_RV = self._policy.head.distribution(
            decoder.hidden_RW[picked], decoder.offset_R[picked], decoding
        )
        if decoding.greedy:
            ids_R = logprobs_RV.argmax(-1)
        else:
            ids_R = draw_tokens(logprobs_RV, [row.stream for row in rows])
        chosen_R = logprobs_RV.gather(1, ids_R[:, None])[:, 0]
        if not chosen_R.isfinite().all():
            raise UserError("The model's output is not finite. Lower train.lr and start anew.")
        for row, token, logprob in zip(rows, ids_R.tolist(), chosen_R.tolist(), strict=True):
            row.ids.append(token)
            row.logprobs.append(logprob)
            row.stopped = len(row.ids) > decoding.min_new_tokens and self._ends(row.ids)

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


def _longest_prefix(request: Request) -> int:
    return max((len(start.prefix) for start in request.starts), default=1)
