"""Settings of torch that hold for the whole process, and so for sampler and trainer alike."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# By name, since vLLM's CPU worker replaces torch's with a function that does nothing.
from torch import set_num_threads


def avoid_cudnn_attention() -> None:
    """It builds a plan for each new shape, and every prompt is a new shape."""
    torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Afterwards there are as many as before, whatever the code inside has set."""
    before = torch.get_num_threads()
    set_num_threads(count)
    try:
        yield
    finally:
        set_num_threads(before)
