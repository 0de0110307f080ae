"""A GPU's memory, and what counts as fitting into it."""

from dataclasses import dataclass

import torch

GB, GIB = 1e9, 2**30
DEFAULT_GB = 80.0
# Not measured: CUDA's context, NCCL's buffers, and the graphs that vLLM keeps while it sleeps.
UNCOUNTED_BYTES = 3 * GB
# Not measured: tensors of ever new sizes leave gaps between them.
FRAGMENTATION = 1.25


@dataclass(frozen=True)
class Memory:
    """In bytes, during one phase of a step."""

    steady: float
    passing: float

    @property
    def total(self) -> float:
        return self.steady + self.passing


@dataclass(frozen=True)
class Card:
    gb: float
    """As it is sold, which is in units of 2**30 bytes."""

    @property
    def total_bytes(self) -> float:
        return self.gb * GIB

    def room(self, memory: Memory) -> float:
        needed = memory.steady + FRAGMENTATION * memory.passing + UNCOUNTED_BYTES
        # A plan that fits 80 GB never shows more than 80, though the card has 86e9 bytes.
        return min(self.total_bytes - needed, self.gb * GB - memory.total)

    def holds(self, memory: Memory) -> bool:
        return self.room(memory) >= 0


def card_found() -> Card | None:
    if not torch.cuda.is_available():
        return None
    return Card(torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory / GIB)
