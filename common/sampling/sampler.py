"""What every sampling engine offers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from common.models.prompt import Decoding, Prompt, TokenIds

STOP_TEXT = "</answer>"


@dataclass(frozen=True)
class Start:
    seed: int
    prefix: TokenIds = ()
    """Response tokens to continue from. They count towards the least and greatest length."""
    limit: int | None = None
    """The most new tokens, where the decoding's greatest length would allow more."""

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


class Sampler(Protocol):
    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        """For each request, a completion for each start.

        The requests are drawn as they are needed, so their images need not all be in memory.
        """

    def score(self, requests: Iterable[Given]) -> list[list[tuple[float, ...]]]:
        """For each response of each request, the log-prob of each of its tokens.

        They are the model's own: at a temperature of 1, with no nucleus and no least length.
        """

    def decode(self, ids: Sequence[int]) -> str: ...


class Engine(Sampler, Protocol):
    """A sampler as the loop drives it. All workers wake and sleep together."""

    def wake(self) -> None:
        """Gets ready to sample from the weights as they are now."""

    def sleep(self) -> None:
        """Frees its memory for training. The weights may change until it next wakes."""
