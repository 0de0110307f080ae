"""Real processes for tests: started with one thread each, and never left behind."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil

ROOT = Path(__file__).resolve().parents[1]
RUN = (sys.executable, ROOT / "run.py")
# In place of `python`, it spares a script and its workers ten seconds of imports each. A test of
# how a process starts or exits needs the real one.
FORK = object()
FORKED_RUN = (FORK, ROOT / "run.py")
TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


def _environment():
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)} | loopback


def _execute(command, environment, log):
    with log.open("a") as file:
        return subprocess.Popen(
            command,
            cwd=log.parent,
            env=environment,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )


def _run_script(*arguments):
    from tests.preloaded import run_script

    run_script(*arguments)


class Forked:
    """A process from a server that has done the imports, with the methods of `Popen`."""

    def __init__(self, command, environment, log):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.preloaded"])
        self._process = context.Process(
            target=_run_script, args=(command, log.parent, environment, log)
        )
        with mock.patch.dict(os.environ, _environment()):
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds):
        self._process.join(seconds)
        assert self.poll() is not None, f"It has not ended after {seconds} s."
        return self.poll()


class Job:
    def __init__(self, command, log):
        self._log, self._mark = log, uuid.uuid4().hex
        log.touch()
        start = Forked if command[0] is FORK else _execute
        program = [sys.executable if part is FORK else str(part) for part in command]
        self.process = start(program, _environment() | {"TEST_JOB": self._mark}, log)

    @property
    def output(self):
        return self._log.read_text()

    def wait(self, seconds=900):
        return self.process.wait(seconds)

    def wait_for(self, condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.001)

    def survivors(self, patience=10):
        """This job's processes, which may be orphans: those with its mark, or with its output."""
        found = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TEST_JOB") == self._mark
            or self._has_our_output(process)
        ]
        return psutil.wait_procs(found, patience)[1]

    def _has_our_output(self, process):
        """The system shows the environment that a process began with, which a fork inherits."""
        with suppress(OSError):
            return self._log.samefile(f"/proc/{process.pid}/fd/1")
        return False


@contextmanager
def started(folder, *command):
    job = Job(command, folder / f"{uuid.uuid4().hex}.log")
    try:
        yield job
    finally:
        if job.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(job.process.pid, signal.SIGKILL)
        for process in job.survivors(patience=0):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        job.wait()


def run_to_end(folder, *command):
    with started(folder, *command) as job:
        assert job.wait() == 0, job.output
        assert not job.survivors()
        return job.output


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(workers, port, nodes=1, node=0):
    place = f"--nnodes={nodes}", f"--node-rank={node}", f"--nproc-per-node={workers}"
    return *TORCHRUN, *place, "--master-addr=127.0.0.1", f"--master-port={port}"
