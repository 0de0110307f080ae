"""What every sampling engine offers."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from common.errors import UserError
from common.models.prompt import Decoding, Prompt, TokenIds

STOP_TEXT = "</answer>"


@dataclass(frozen=True)
class Start:
    seed: int
    prefix: TokenIds = ()
    """Response tokens to continue from. They count towards the least and greatest length."""
    limit: int | None = None
    """The most new tokens, where the decoding's greatest length would allow more."""

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise UserError(f"Start(limit={self.limit}) allows no token. Give 1 or more, or None.")

    def room(self, decoding: Decoding) -> int:
        return min(
            decoding.max_new_tokens - len(self.prefix), self.limit or decoding.max_new_tokens
        )


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    starts: Sequence[Start]
    logprobs: bool = True
    """False lets a sampler save their cost, and leave each completion's empty."""


@dataclass(frozen=True)
class Completion:
    ids: TokenIds
    """The new tokens, up to and including the one that ended the response."""
    logprobs: tuple[float, ...]
    cut_off: bool


@dataclass(frozen=True)
class Given:
    """Responses whose tokens are to be scored under a prompt. None of them may be empty."""

    prompt: Prompt
    responses: Sequence[TokenIds]

    def check(self, vocabulary: int, banned_ids: Collection[int]) -> None:
        """A model would take a placeholder in a response for one more image."""
        for ids in self.responses:
            if not ids:
                raise UserError("A response without tokens cannot be scored. Leave it out.")
            outside = {n for n in (min(ids), max(ids)) if not 0 <= n < vocabulary}
            if barred := outside | set(ids).intersection(banned_ids):
                raise UserError(
                    f"The token {min(barred)} cannot be scored: it is a placeholder for images, or "
                    "not in the tokenizer. Give only tokens that the model could have sampled."
                )


class Sampler(Protocol):
    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        """For each request, a completion for each start.

        The requests are drawn as they are needed, so their images need not all be in memory.
        """

    def score(self, requests: Iterable[Given]) -> list[list[tuple[float, ...]]]:
        """For each response of each request, the log-prob of each of its tokens.

        They are the model's own: at a temperature of 1, with no nucleus and no least length. The
        tokens that are never sampled are left out of the softmax here too. No other worker takes
        part, so each may score as much or as little as it likes.
        """

    def decode(self, ids: Sequence[int]) -> str: ...


class Engine(Sampler, Protocol):
    """A sampler as the loop drives it. All workers wake and sleep together."""

    def wake(self) -> None:
        """Gets ready to sample from the weights as they are now."""

    def sleep(self) -> None:
        """Frees its memory for training. The weights may change until it next wakes."""
