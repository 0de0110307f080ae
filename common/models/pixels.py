"""The image processor's tensors, made while a GPU works and kept as long as their image."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from PIL.Image import Image
from torch import Tensor, cuda

THREADS = 2

Pixels = Mapping[str, Tensor]


class PixelCache:
    def __init__(self, process: Callable[[Image], Pixels]) -> None:
        self._process = process
        # On a CPU there is no idle time to use, and a second team of OpenMP threads would slow
        # every small operation of the first.
        self._pool = ThreadPoolExecutor(THREADS, "pixels") if cuda.is_available() else None
        # By identity, since an image compares by its content and has no hash.
        self._kept: dict[int, Future[Pixels]] = {}

    def prefetch(self, images: Iterable[Image]) -> None:
        for image in images:
            if id(image) not in self._kept:
                pending = self._pool.submit(self._process, image) if self._pool else Future()
                self._kept[id(image)] = pending
                weakref.finalize(image, self._kept.pop, id(image))

    def __call__(self, image: Image) -> Pixels:
        """An image that was not announced, as in validation, is seen once and is not kept."""
        kept = self._kept.get(id(image))
        if kept is None:
            return self._process(image)
        if not (self._pool or kept.done()):
            kept.set_result(self._process(image))
        return kept.result()
