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


class Sampler(Protocol):
    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        """For each request, a completion for each start.

        The requests are drawn as they are needed, so their images need not all be in memory.
        """

    def decode(self, ids: Sequence[int]) -> str: ...


class Engine(Sampler, Protocol):
    """A sampler as the loop drives it. All workers wake and sleep together."""

    def wake(self) -> None:
        """Gets ready to sample from the weights as they are now."""

    def sleep(self) -> None:
        """Frees its memory for training. The weights may change until it next wakes."""
