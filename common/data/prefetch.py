"""Loads images in background threads before they are asked for."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from PIL.Image import Image

from common.data.images import ImageSource
from common.data.question import Question

# Pillow releases the GIL while it decodes and resizes.
THREADS = min(4, os.cpu_count() or 1)

Load = Callable[[ImageSource], Image]


class Prefetcher:
    """Only one thread may call it. It holds the images of two batches for each open `ahead`."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._batches: list[_Batch] = []

    def image(self, source: ImageSource) -> Image:
        for batch in self._batches:
            if (image := batch.take(source)) is not None:
                return image
        # Also after a failure in the background, so that the error is raised where it belongs.
        return self._load(source)

    @contextmanager
    def ahead(
        self, batches: Iterable[Sequence[Question]]
    ) -> Iterator[Iterator[Sequence[Question]]]:
        """The same batches. While one is in use, the images of the next are loaded."""
        window: deque[_Batch] = deque()

        def drop_oldest() -> None:
            self._batches.remove(oldest := window.popleft())
            oldest.cancel()

        def in_turn() -> Iterator[Sequence[Question]]:
            for questions in batches:
                window.append(_Batch(questions, self._load))
                self._batches.append(window[-1])
                if len(window) == 2:
                    yield window[0].questions
                    drop_oldest()
            if window:
                yield window[0].questions

        try:
            yield in_turn()
        finally:
            while window:
                drop_oldest()


class _Batch:
    def __init__(self, questions: Sequence[Question], load: Load) -> None:
        self.questions = questions
        # An image that is open already may load lazily, which two threads must not do at once.
        sources = {id(s): s for q in questions for s in q.images if not isinstance(s, Image)}
        self._futures: dict[int, Future[Image | None]] = {key: Future() for key in sources}
        jobs = deque((source, self._futures[key]) for key, source in sources.items())
        # Not an executor, whose threads would hold up the exit until a slow disk has answered.
        for _ in range(min(THREADS, len(jobs))):
            threading.Thread(target=_work, args=(jobs, load), name="images", daemon=True).start()

    def take(self, source: ImageSource) -> Image | None:
        future = self._futures.pop(id(source), None)
        return None if future is None or future.cancel() else future.result()

    def cancel(self) -> None:
        while self._futures:
            self._futures.popitem()[1].cancel()


def _work(jobs: deque[tuple[ImageSource, Future[Image | None]]], load: Load) -> None:
    while True:
        try:
            source, future = jobs.popleft()
        except IndexError:
            return
        if future.set_running_or_notify_cancel():
            image = None
            with suppress(BaseException):
                image = load(source)
            future.set_result(image)
