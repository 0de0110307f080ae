"""Starts the task that a config names."""

import importlib
import os
import sys

from common.assembly.memory_advice import needing_memory
from common.config.schema import Config
from common.files import needing_room
from common.memory.shortage import OutOfMemory


def run_task(config: Config) -> None:
    # torch then asks Linux for huge pages, which spares a CPU step most of its page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with needing_room(), needing_memory(config):
            # Imported late, so that each task pays only for the libraries that it uses.
            importlib.import_module(f"common.tasks.{config.task.name}").run(config)
    except OutOfMemory as shortage:
        if shortage.is_shared or "LOCAL_RANK" not in os.environ:
            raise
        # Under torchrun, an ordinary exit could wait for ever on a collective that was left open.
        sys.stdout.flush()
        print(f"Error: {shortage}", file=sys.stderr, flush=True)
        os._exit(1)
