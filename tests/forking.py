"""Gloo workers that are forked from a test's own program, which thus pays for the imports once."""

import gc
import os
from contextlib import suppress
from importlib import import_module

from torch.multiprocessing import start_processes

from common.models.loading import quieten_libraries
from common.parallel.workers import as_worker
from common.tracking.environment import describe_environment
from tests.processes import free_port

IMPORTED_LATE = (
    "common.reporting.run_report",
    "common.assembly.study_runner",
    "common.assembly.training",
    "deepspeed.runtime.zero.muon.muon_optimizer",
    "peft",
    "transformers.models.qwen2_5_vl.modeling_qwen2_5_vl",
    "transformers.models.qwen2_5_vl.processing_qwen2_5_vl",
    "transformers.tokenization_mistral_common",
)


def preload():
    quieten_libraries()
    for module in IMPORTED_LATE:
        with suppress(ModuleNotFoundError):  # DeepSpeed is an extra.
            import_module(module)
    describe_environment()
    # DeepSpeed collects garbage again and again, and would go through every module each time.
    gc.freeze()


def on_workers(count, work):
    """Calls `work(world)` in each. Not from pytest's process, whose threads a fork would lose."""
    preload()
    start_processes(_join, (count, free_port(), work), count, start_method="fork")


def _join(rank, count, port, work):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    os.environ.update({name: str(value) for name, value in place.items()})
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    as_worker(work)
