"""Running out of memory, in whichever shape a library reports it, as one exception."""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from common.errors import UserError

Kind = Literal["gpu", "host", "share_too_large", "share_too_small"]
"""The last two are vLLM's refusals to start in its share of a GPU."""
Phase = Literal[
    "loading",
    "the warm start",
    "sampling",
    "computing rewards",
    "an update",
    "validation",
    "saving",
]

MAX_DETAIL = 200
_SIGNS: tuple[tuple[type[Exception], str, Kind], ...] = (
    (ValueError, r"Free memory on device .* on startup", "share_too_large"),
    (ValueError, r"No available memory for the cache|than the available KV", "share_too_small"),
    (ValueError, r"Available memory on node .* is less than", "host"),
    (RuntimeError, r"DefaultCPUAllocator|std::bad_alloc|Cannot allocate memory", "host"),
    # torch's allocator, the CUDA runtime, NCCL, Triton and vLLM's allocator all say this.
    (RuntimeError, r"(?i)out.of.memory", "gpu"),
    (RuntimeError, r"STATUS_\w*ALLOC\w*_FAILED|Failed to CUDA c?m?alloc", "gpu"),
    (RuntimeError, r"CUBLAS_STATUS_NOT_INITIALIZED when calling .cublasCreate", "gpu"),
)


class OutOfMemory(UserError):
    """As it rises, each level adds what it knows."""

    def __init__(self, kind: Kind, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail
        self.phase: Phase | None = None
        self.advice = ""

    def __str__(self) -> str:
        what = "The host's memory" if self.kind == "host" else "GPU memory"
        headline = f"{what} ran out during {self.phase}" if self.phase else f"{what} ran out"
        parts = f"{headline} ({self.detail}).", self.outcome, self.advice
        return "\n".join(filter(None, parts))


def as_shortage(error: BaseException) -> OutOfMemory | None:
    """Also finds one that another error wraps, as that of a reward function does."""
    for link in _chain(error):
        if isinstance(link, OutOfMemory):
            return link
        if kind := _kind_of(link):
            return OutOfMemory(kind, _detail_of(link))
    return None


@contextmanager
def memory_for(phase: Phase | None) -> Iterator[None]:
    """Inside, running out of memory raises `OutOfMemory`. The innermost phase names it."""
    try:
        yield
    except Exception as error:
        if not (shortage := as_shortage(error)):
            raise
        shortage.phase = shortage.phase or phase
        if shortage is error:
            raise
        raise shortage from (None if shortage in _chain(error) else error)


def drop_frames(error: BaseException) -> None:
    """A traceback keeps the failed work's tensors alive, so only its text is kept."""
    for link in _chain(error):
        link.add_note("".join(traceback.format_tb(link.__traceback__)))
        link.__traceback__ = None


def _chain(error: BaseException) -> list[BaseException]:
    links: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in links:
        links.append(link)
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return links


def _kind_of(error: BaseException) -> Kind | None:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return "host"
    for error_type, sign, kind in _SIGNS:
        if isinstance(error, error_type) and re.search(sign, str(error)):
            return kind
    # By its name, since not every task imports torch.
    return "gpu" if type(error).__name__ == "OutOfMemoryError" else None


def _detail_of(error: BaseException) -> str:
    """Two sentences have the sizes. Later ones recommend the library's own settings."""
    text = re.sub(r"^\[enforce fail .*?(?=DefaultCPUAllocator)", "", str(error).strip())
    sentences = re.split(r"(?<=\.) ", text.partition("\n")[0])
    shown = sentences[:1] if isinstance(error, ValueError) else sentences[:2]
    detail = " ".join(shown).rstrip(".") or type(error).__name__
    return detail if len(detail) <= MAX_DETAIL else f"{detail[:MAX_DETAIL]}..."
