"""The workers of a run. Every worker must make the same calls here, in the same order."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from common.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Workers wait here for the slowest rollout or a warm start. A dead one is noticed without it.
PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    group: Any = None
    """A gloo group, which carries Python objects without touching a GPU."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, item: Item) -> list[Item]:
        if self.size == 1:
            return [item]
        import torch.distributed

        gathered: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(gathered, item, self.group)
        return gathered

    def divide(
        self, items: Sequence[Item], work: Callable[[Sequence[Item]], Sequence[Result]]
    ) -> list[Result]:
        """Each worker does its share of the items, and gets everyone's results in their order."""
        share = items[self.rank :: self.size]
        parts = self.together(lambda: work(share) if share else [])
        return [parts[number % self.size][number // self.size] for number in range(len(items))]

    def together(self, work: Callable[[], Result]) -> list[Result]:
        """Each worker's result. If one meets a `UserError`, they all raise it."""
        outcome: Result | UserError
        try:
            outcome = work()
        except UserError as error:
            if self.size == 1:
                raise
            outcome = error
        results = []
        for gathered in self.gather(outcome):
            if isinstance(gathered, UserError):
                raise gathered
            results.append(gathered)
        return results

    def on_main(self, work: Callable[[], Result]) -> Result:
        return self.together(lambda: [work()] if self.is_main else [])[0][0]


ALONE = World()
_KEPT: list[object] = []


def keep_until_parting(resource: object) -> None:
    """Holds it until no worker has anything more to tell the others."""
    _KEPT.append(resource)


@contextmanager
def joined_world() -> Iterator[World]:
    """Joins the group that the launcher, ours or torchrun, describes in the environment."""
    import torch
    import torch.distributed

    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
    group: Any = torch.distributed.new_group(backend="gloo", timeout=PATIENCE)
    yield World(torch.distributed.get_rank(), torch.distributed.get_world_size(), group)
    # Not after an error: the others would then fail before this worker has reported its own.
    torch.distributed.barrier(group)
    _KEPT.clear()
    gc.collect()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
