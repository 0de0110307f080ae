"""Workers as threads, for code that only tells the others things."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from common.parallel.world import World


def on_threads(count, work):
    """Each worker's result, or the error that it raised."""
    barrier, told = Barrier(count, timeout=30), [None] * count

    class ThreadWorld(World):
        def gather(self, item):
            told[self.rank] = item
            barrier.wait()
            gathered = list(told)
            barrier.wait()
            return gathered

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(work, ThreadWorld(rank, count)) for rank in range(count)]
    return [future.exception() or future.result() for future in futures]
