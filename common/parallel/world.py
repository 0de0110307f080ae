"""The workers of a run. Every worker must make the same calls here, in the same order."""

import gc
import os
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from common.errors import UserError
from common.files import needing_room
from common.memory.shortage import OutOfMemory, drop_frames, memory_for

Item = TypeVar("Item")
Result = TypeVar("Result")

# Workers wait here for the slowest rollout or a warm start. A dead one is noticed without it.
PATIENCE = timedelta(hours=6)
# A worker that has run out of memory waits this long for others that may be stuck without it.
SECONDS_TO_MEET = 30.0
LAST_WORDS = "faithful_rl/out_of_memory"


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

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def divide(
        self, items: Sequence[Item], work: Callable[[Sequence[Item]], Sequence[Result]]
    ) -> list[Result]:
        """Each worker does its share of the items, and gets everyone's results in their order."""
        share = self.share(items)
        parts = self.together(lambda: work(share) if share else [])
        return [parts[number % self.size][number // self.size] for number in range(len(items))]

    def together(self, work: Callable[[], Result]) -> list[Result]:
        """Each worker's result. If one fails, all raise its error.

        The work must hold no collective, or the others could not come to hear of it.
        """
        outcome: Result | UserError
        try:
            with needing_room(), memory_for(None):
                outcome = work()
        except OutOfMemory as shortage:
            drop_frames(shortage)
            outcome = shortage
        except UserError as error:
            outcome = error
        except Exception:
            if self.size == 1:
                raise
            outcome = UserError(f"Worker {self.rank} failed.\n{traceback.format_exc().rstrip()}")
        return _unless_failed(self.gather(outcome))

    def in_concert(self, work: Callable[[], object]) -> None:
        """For work with collectives that end before it goes on.

        All raise a worker's shortage of memory, unless it has left them waiting in one.
        """
        import torch

        # Each thread has its own current device.
        gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
        outcomes: list[OutOfMemory | None] = []

        def meet(outcome: OutOfMemory | None) -> None:
            # NCCL's collectives return at once, and an unanswered one shows only here.
            if gpu is not None:
                torch.cuda.synchronize(gpu)
            outcomes.extend(self.gather(outcome))

        def try_to_meet(shortage: OutOfMemory) -> None:
            with suppress(RuntimeError):
                meet(shortage)

        try:
            with memory_for(None):
                work()
        except OutOfMemory as shortage:
            drop_frames(shortage)
            meeting = threading.Thread(target=try_to_meet, args=(shortage,), daemon=True)
            meeting.start()
            meeting.join(SECONDS_TO_MEET)
            if not outcomes:
                raise
        else:
            meet(None)
        _unless_failed(outcomes)

    def on_main(self, work: Callable[[], Result]) -> Result:
        return self.together(lambda: [work()] if self.is_main else [])[0][0]


def _unless_failed(outcomes: Sequence[Result | UserError]) -> list[Result]:
    results = []
    for outcome in outcomes:
        if isinstance(outcome, UserError):
            outcome.is_shared = True
            raise outcome
        results.append(outcome)
    return results


ALONE = World()
_KEPT: list[object] = []


def keep_until_parting(resource: object) -> None:
    """Holds it until no worker has anything more to tell the others."""
    _KEPT.append(resource)


@contextmanager
def _passing_on_shortage(store: Any) -> Iterator[None]:
    """Workers whose collective fails because another ran out of memory end with its message."""
    try:
        with memory_for(None):
            yield
    except OutOfMemory as shortage:
        with suppress(RuntimeError):
            store.set(LAST_WORDS, str(shortage).encode(errors="replace"))
        raise
    except RuntimeError:
        with suppress(RuntimeError):
            if store.check([LAST_WORDS]):
                raise UserError(store.get(LAST_WORDS).decode()) from None
        raise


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
    with _passing_on_shortage(group.get_group_store()):
        yield World(torch.distributed.get_rank(), torch.distributed.get_world_size(), group)
    # Not after an error: the others would then fail before this worker has reported its own.
    torch.distributed.barrier(group)
    _KEPT.clear()
    gc.collect()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
