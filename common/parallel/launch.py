"""Starts fresh workers with torch's elastic launcher, and reports how they ended."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
import uuid
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher.api import LaunchConfig, elastic_launch

from common.errors import Stopped, UserError
from common.memory.shortage import memory_for
from common.parallel.signals import deferring_signals, die_with_parent, note_failure_check


def launch(work: Callable[[], None], workers: int | None) -> None:
    gpus = torch.cuda.device_count()
    workers = workers or gpus or 1
    if 0 < gpus < workers:
        raise UserError(f"parallel.workers={workers} is more than the {gpus} GPUs. Lower it.")
    # It would log a traceback of its own for the error that we report.
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    logging.getLogger("torch.distributed.elastic.multiprocessing.api").setLevel(logging.CRITICAL)
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.CRITICAL)
    # A program that calls us may have processes of its own.
    others = set(multiprocessing.active_children())
    with (
        tempfile.TemporaryDirectory() as scratch,
        deferring_signals(lambda: _ask_workers_to_stop(others)) as stop,
    ):
        settings = LaunchConfig(
            min_nodes=1,
            max_nodes=1,
            nproc_per_node=workers,
            logs_specs=DefaultLogsSpecs(scratch),
            run_id=uuid.uuid4().hex,
            rdzv_backend="c10d",
            rdzv_endpoint="localhost:0",
            local_addr="localhost",
            max_restarts=0,
            # On the two signals that we handle, it would kill workers that are still saving.
            signals_to_handle="SIGHUP,SIGQUIT",
            shutdown_timeout=1,
        )
        try:
            stopped = elastic_launch(settings, _run_worker)(work, Path(scratch))[0]
        except ChildFailedError as failure:
            if stop.signal_number and not any(Path(scratch).glob("error_*")):
                raise Stopped("Stopped before a new step.", stop.signal_number) from None
            raise UserError(_first_error(failure, Path(scratch))) from None
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
    if stopped:
        raise Stopped(stopped.message, stop.signal_number or stopped.signal_number)


def _ask_workers_to_stop(others: set[BaseProcess]) -> None:
    if not (workers := set(multiprocessing.active_children()) - others):
        raise KeyboardInterrupt
    for worker in workers:
        worker.terminate()


def _run_worker(work: Callable[[], None], scratch: Path) -> Stopped | None:
    # Ctrl-C reaches every process of the terminal, and the launcher passes it on as SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    die_with_parent()
    note_failure_check(lambda: any(scratch.glob("error_*")))
    if "lo" in dict(socket.if_nameindex()).values():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ["WORLD_SIZE"])))
    try:
        with memory_for("loading"):
            work()
    except Stopped as stopped:
        return stopped
    except Exception as error:
        rank = os.environ["RANK"]
        fault = f"Worker {rank} failed.\n{traceback.format_exc()}"
        report = scratch / f"error_{time.time_ns()}_{rank}"
        report.write_text(str(error) if isinstance(error, UserError) else fault, "utf-8", "replace")
        # If another worker's death caused this error, the launcher must see that death first.
        time.sleep(1)
        sys.stdout.flush()
        # An ordinary exit could wait for ever on a collective that the others will not join.
        os._exit(1)
    return None


def _first_error(failure: ChildFailedError, scratch: Path) -> str:
    rank, first = failure.get_first_failure()
    if first.exitcode < 0:
        hint = " The system does that when memory runs out." * (first.exitcode == -signal.SIGKILL)
        return f"Worker {rank} was killed by {first.signal_name()}.{hint}"
    report = min(scratch.glob("error_*"), default=None)
    return report.read_text("utf-8") if report else f"Worker {rank} ended with {first.exitcode}."
