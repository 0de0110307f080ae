"""The image processor's tensors, made in background threads and kept as long as their image."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from PIL.Image import Image
from torch import Tensor

THREADS = 2

Pixels = Mapping[str, Tensor]


class PixelCache:
    def __init__(self, process: Callable[[Image], Pixels]) -> None:
        self._process = process
        self._pool = ThreadPoolExecutor(THREADS, "pixels")
        # By identity, since an image compares by its content and has no hash.
        self._kept: dict[int, Future[Pixels]] = {}

    def prefetch(self, images: Iterable[Image]) -> None:
        for image in images:
            if id(image) not in self._kept:
                self._kept[id(image)] = self._pool.submit(self._process, image)
                weakref.finalize(image, self._kept.pop, id(image))

    def __call__(self, image: Image) -> Pixels:
        """An image that was not announced, as in validation, is seen once and is not kept."""
        kept = self._kept.get(id(image))
        return kept.result() if kept else self._process(image)
