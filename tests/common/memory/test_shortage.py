"""The libraries' words for running out of memory, and our advice."""

import errno
import pickle
import re

import pytest
import torch

from common.assembly import memory_advice as advice
from common.config.load import compose_config
from common.errors import UserError
from common.memory.shortage import OutOfMemory, as_shortage, memory_for
from common.tracking.run_folder import is_free_to_change

SHAPES = [
    ("gpu", torch.OutOfMemoryError("Allocation on device")),
    ("gpu", RuntimeError("CUDA error: out of memory\nCUDA kernel errors might be reported later")),
    ("gpu", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(h)`")),
    ("gpu", RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")),
    ("gpu", torch.distributed.DistBackendError("NCCL error\nCuda failure 2 'out of memory'")),
    ("gpu", torch.distributed.DistBackendError("NCCL error\nFailed to CUDA calloc 512 bytes")),
    ("gpu", RuntimeError("CUDA Error: out of memory at csrc/cumem_allocator.cpp:139")),
    ("host", MemoryError()),
    ("host", OSError(errno.ENOMEM, "Cannot allocate memory")),
    ("host", RuntimeError("unable to mmap 99 bytes from file: Cannot allocate memory (12)")),
    ("host", ValueError("Available memory on node 0 (1/8 GiB) on kv cache is less than requested")),
    ("share_too_large", ValueError("Free memory on device cuda:0 (9.1/80.0 GiB) on startup is")),
    ("share_too_small", ValueError("No available memory for the cache blocks. Try increasing")),
    ("share_too_small", ValueError("is needed, which is larger than the available KV cache")),
    (None, RuntimeError("CUDA error: an illegal memory access was encountered")),
    (None, OSError(errno.ENOSPC, "No space left on device")),
    (None, UserError("Row 3 asks what 'out of memory' means.")),
]


@pytest.mark.parametrize(("kind", "error"), SHAPES, ids=range(len(SHAPES)))
def test_each_shape_is_known_also_inside_another_error(kind, error):
    wrapper = UserError("It failed.")
    wrapper.__cause__ = error
    assert [getattr(as_shortage(e), "kind", None) for e in (error, wrapper)] == [kind, kind]


def test_the_innermost_phase_and_config_count_and_travel_between_workers():
    typed, fitted = (compose_config([f"train.micro_batch_tokens={n}"]) for n in (11, 22))
    with (
        pytest.raises(OutOfMemory) as caught,
        advice.needing_memory(typed),
        advice.needing_memory(fitted),
        memory_for("an update"),
    ):
        raise torch.OutOfMemoryError("CUDA out of memory.")
    message = str(pickle.loads(pickle.dumps(caught.value)))
    assert "during an update" in message and "train.micro_batch_tokens (now 22)" in message


def advised(kind, phase, overrides):
    """The keys that may change on resuming, and those that need a new run."""
    shortage = OutOfMemory(kind, "")
    shortage.phase = phase
    parts = advice.advise(shortage, compose_config(overrides.split())).split("need a new run")
    return [set(re.findall(r"- .*?\b([a-z]+\.[a-z_.]+|parallel(?==))", part)) for part in parts]


SIZES = {"train.micro_batch_tokens", advice.HEAD_CHUNK}
LEAN = "model.gradient_checkpointing=true model.dtype=bfloat16 model.freeze_vision=true"
ZERO = "parallel=zero3 parallel.offload_optimizer=true"


@pytest.mark.parametrize(
    ("kind", "phase", "overrides", "keys"),
    [
        ("gpu", "an update", "model=tiny", {*SIZES, "model.gradient_checkpointing"}),
        ("gpu", "an update", f"{LEAN} {ZERO}", {*SIZES, "parallel.workers"}),
        ("gpu", "the warm start", f"{LEAN} parallel=zero2", SIZES),
        ("gpu", "sampling", "engine=vllm", {"engine.gpu_share"}),
        ("host", "sampling", "engine=vllm parallel=zero2", {"engine.batch_tokens"}),
        ("share_too_small", "loading", f"engine=vllm {ZERO}", {"engine.gpu_share"}),
    ],
)
def test_the_keys_follow_the_phase_and_the_config(kind, phase, overrides, keys):
    resumable, anew = advised(kind, phase, overrides)
    assert resumable == keys and all(map(is_free_to_change, keys))
    assert anew and not any(map(is_free_to_change, anew))


def test_what_is_on_already_is_not_suggested():
    lighter = {"model.lora.rank", "model.freeze_vision", "parallel", "model.dtype"}
    assert lighter < advised("gpu", "an update", "model=tiny")[1]
    assert not lighter & advised("gpu", "an update", f"{LEAN} {ZERO} model.lora.rank=4")[1]


def test_a_gpu_run_that_fills_the_host_is_not_told_to_move_more_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    text = advice.advise(OutOfMemory("host", ""), compose_config(ZERO.split()))
    assert "offload_optimizer=false" in text and "micro_batch_tokens" not in text


@pytest.mark.parametrize(
    ("typed", "taken", "plan"),
    [
        ("auto", "shared", "task=plan says"),
        ("auto", "general", "task=plan model.path=general says"),
        ("general", "general", "task=plan says"),
    ],
)
def test_the_plan_that_is_advised_counts_the_path_that_ran(typed, taken, plan):
    config = compose_config(["model=tiny", f"model.path={typed}"])
    with (
        pytest.raises(OutOfMemory, match=rf"(?s)train\.micro_batch_tokens.*{plan}"),
        advice.needing_memory(config, taken),
        memory_for("an update"),
    ):
        raise torch.OutOfMemoryError("CUDA out of memory.")
