"""Real processes for tests: started with one thread each, and never left behind."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress

import psutil

from tests.helpers import ROOT

RUN = (sys.executable, ROOT / "run.py")
TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


class Job:
    def __init__(self, command, log):
        self._log, self._mark = log, uuid.uuid4().hex
        environment = os.environ | {
            "OMP_NUM_THREADS": "1",
            "PYTHONPATH": str(ROOT),
            "TEST_JOB": self._mark,
        }
        if sys.platform == "linux":
            environment["GLOO_SOCKET_IFNAME"] = "lo"
        with log.open("w") as file:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                cwd=log.parent,
                env=environment,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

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
        """This job's processes, by the mark in their environment, since they may be orphans."""
        found = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TEST_JOB") == self._mark
        ]
        return psutil.wait_procs(found, patience)[1]


@contextmanager
def started(folder, *command):
    job = Job(command, folder / f"{uuid.uuid4().hex}.log")
    try:
        yield job
    finally:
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
