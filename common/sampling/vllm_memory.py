"""vLLM's part of a GPU's memory, which it maps and unmaps without torch's knowledge."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from common.errors import UserError

# vLLM raises plain ValueErrors and RuntimeErrors, so only their words tell these apart.
FULL = "CUDA Error: out of memory"
TOO_LARGE = "Free memory on device"
TOO_SMALL = ("No available memory for the cache blocks", "To serve at least one request")


def sleeping_bytes() -> int:
    """What torch counts as allocated although a sleeping engine has given it back to the card."""
    module = sys.modules.get("vllm.device_allocator.cumem")
    allocator = module and module.CuMemAllocator.instance
    if not allocator:
        return 0
    return sum(data.handle[1] for data in allocator.pointer_to_data.values() if data.is_asleep)


@contextmanager
def running_out_as_torch_does() -> Iterator[None]:
    """So that a full GPU is one kind of error, whichever allocator finds it full."""
    try:
        yield
    except RuntimeError as error:
        if FULL not in str(error):
            raise
        message = "vLLM could not take its engine.gpu_share of the GPU beside the trainer."
        raise torch.OutOfMemoryError(message) from error


@contextmanager
def naming_the_share(share: float) -> Iterator[None]:
    """For the checks that vLLM makes as it starts."""
    try:
        yield
    except ValueError as error:
        if TOO_LARGE in str(error):
            raise UserError(
                f"The GPU has less memory free than vLLM's engine.gpu_share={share:.2g} of it. "
                "Lower that, or use engine=transformers."
            ) from error
        if any(words in str(error) for words in TOO_SMALL):
            raise UserError(
                f"engine.gpu_share={share:.2g} of the GPU does not hold vLLM's weights and one "
                "response. Raise that, lower rollout.max_prompt_tokens or rollout.max_new_tokens, "
                "or use engine=transformers."
            ) from error
        raise
