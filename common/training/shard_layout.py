"""Where ZeRO keeps each element of the optimizer, for any number of workers.

Both stages pad blocks of elements and cut each into equal parts, one for each worker. A worker's
shard is its parts end to end. In stage 3 each trained weight is a block. In stage 2 all of them, in
their own order, are one: `round_robin_gradients` and `parameter_alignment` must stay off.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

# DeepSpeed's `nccl_start_alignment_factor`, at any dtype.
STAGE_2_ALIGNMENT = 2


@dataclass(frozen=True)
class Move:
    """Elements that lie side by side in a saved shard, and in the new one."""

    saved_rank: int
    saved_start: int
    start: int
    length: int


@dataclass(frozen=True)
class Layout:
    blocks: Sequence[int]
    alignment: int

    def parts(self, workers: int) -> list[int]:
        unit = self.alignment * workers
        return [(block + unit - 1) // unit * self.alignment for block in self.blocks]

    def fits(self, lengths: Sequence[int], workers: int) -> bool:
        """Whether these tensors make a shard. Stage 3 cuts it into sub-groups, between weights."""
        parts = self.parts(workers)
        return sum(lengths) == sum(parts) and set(accumulate(lengths)) <= set(accumulate(parts))

    def moves(self, saved_workers: int, workers: int, rank: int) -> Iterator[Move]:
        """They fill this worker's shard, except for its padding."""
        saved_offset = offset = 0
        cuts = zip(self.blocks, self.parts(saved_workers), self.parts(workers), strict=True)
        for block, saved_part, part in cuts:
            first = element = rank * part
            while element < (end := min(first + part, block)):
                saved_rank, within = divmod(element, saved_part)
                length = min(end - element, saved_part - within)
                yield Move(saved_rank, saved_offset + within, offset + element - first, length)
                element += length
            saved_offset += saved_part
            offset += part


def zero_layout(stage: int, sizes: Sequence[int]) -> Layout:
    """`sizes` are those of the trained weights, in the optimizer's order."""
    return Layout(sizes, 1) if stage == 3 else Layout([sum(sizes)], STAGE_2_ALIGNMENT)


def locate(start: int, length: int, ends: Sequence[int]) -> tuple[int, slice]:
    """Which of a shard's tensors holds these elements, given where each ends, and where in it."""
    number = bisect_right(ends, start)
    within = start - (ends[number - 1] if number else 0)
    return number, slice(within, within + length)
