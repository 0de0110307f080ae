"""How much memory this process uses, and giving back what it can spare."""

import gc
import re
import resource
import sys
from pathlib import Path
from typing import Any

import torch


class Peak:
    """The most bytes in use since it was made; on a CPU, since the process began."""

    def __init__(self) -> None:
        self._on_gpu = torch.cuda.is_initialized()
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        self._unmapped_before = _unmapped_bytes()

    def read(self) -> int:
        if not self._on_gpu:
            return _resident_peak()
        # Where vLLM woke or fell asleep meanwhile, it counts as asleep. The phases between have
        # all of its memory.
        unmapped = max(self._unmapped_before, _unmapped_bytes())
        return torch.cuda.max_memory_allocated() - unmapped


def wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def free_unused() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def abandon_vllm() -> None:
    """Takes back the memory of an engine that is of no more use.

    One that has failed while it woke takes itself to be asleep, and would keep what it has mapped.
    """
    if allocator := _vllm_allocator():
        allocator.sleep(offload_tags=())


def _unmapped_bytes() -> int:
    """vLLM sleeps by unmapping segments behind torch's back, whose statistics keep them."""
    if not (allocator := _vllm_allocator()):
        return 0
    asleep = {address for address, data in allocator.pointer_to_data.items() if data.is_asleep}
    segments = torch.cuda.memory_snapshot(include_traces=False) if asleep else []
    return sum(segment["allocated_size"] for segment in segments if segment["address"] in asleep)


def _vllm_allocator() -> Any:
    module = sys.modules.get("vllm.device_allocator.cumem")
    return module.CuMemAllocator.instance if module else None


def _resident_peak() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would count the peak of the process that started this one.
    found = re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
    return 1024 * (int(found[1]) if found else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
