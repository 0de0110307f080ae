"""Gloo workers that are forked from a test's own program, which thus pays for the imports once."""

import os

from torch.multiprocessing import start_processes

from common.models.loading import quieten_libraries
from common.parallel.workers import as_worker
from tests.processes import free_port


def on_workers(count, work):
    """Calls `work(world)` in each. Not from pytest's process, whose threads a fork would lose."""
    quieten_libraries()
    import deepspeed  # noqa: F401
    import peft  # noqa: F401

    import common.reporting.run_report
    import common.training.assembly  # noqa: F401

    start_processes(_join, (count, free_port(), work), count, start_method="fork")


def _join(rank, count, port, work):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    os.environ.update({name: str(value) for name, value in place.items()})
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    as_worker(work)
