"""What a process does that a launcher, ours or torchrun, has started."""

from collections.abc import Callable

from common.console import mute
from common.parallel.world import World, joined_world


def as_worker(work: Callable[[World], None]) -> None:
    with joined_world() as world:
        if not world.is_main:
            mute()
        work(world)
