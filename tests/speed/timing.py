"""Runs one job in a fresh process, and takes its steps' times and its memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import psutil

from common.formats import read_records

ROOT = Path(__file__).resolve().parents[2]
OURS, TRL = (str(ROOT / "run.py"),), ("-m", "tests.speed.trl_steps")
EVERY_JOB = (
    "algorithm=grpo",
    "algorithm.kl.coef=0",
    "reward=outcome",
    f"+reward.custom.variety={ROOT}/tests/variety.py:reward_by_ids",
    "train.warm_start.steps=0",
    "train.eval_every=0",
    "train.save_every=0",
)
SHARED = {
    # TRL gets the huge pages that our own jobs ask for.
    "THP_MEM_ALLOC_ENABLE": "1",
    # Memory and the matrix rate are measured on the host, so a GPU would make them meaningless.
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "disabled",
    "PYTHONPATH": str(ROOT),
}
OUT_OF_MEMORY = re.compile(
    "out of memory|GPU memory ran out|OutOfMemoryError|ALLOC_FAILED"
    # What vLLM says of its share as it starts.
    "|Free memory on device|No available memory|To serve at least one",
    re.IGNORECASE,
)


class OutOfMemory(SystemExit):
    """Like any failed job, it ends the benchmark unless it is caught."""


@dataclass(frozen=True)
class Timing:
    steps: list[dict[str, float]]
    """Without the first, which also pays for warming up."""
    peak_gb: float
    gb_at_step: dict[int, float]
    kept_tokens: list[int]
    """What SCS kept of each response, which is less than k of it where the answer comes early."""
    gpu_gb: float | None = None
    """The most that torch had in use in any step, the first included."""
    card_gb: float | None = None
    """The most that the driver was seen to have given out, which counts torch's cache too."""

    def mean(self, key="time/step"):
        return fmean(step[key] for step in self.steps)

    def span(self):
        seconds = [step["time/step"] for step in self.steps]
        return f"{self.mean():.2f} ({min(seconds):.2f} to {max(seconds):.2f})"


def job(samples, tokens, *overrides):
    shape = "rollout.questions=1", f"rollout.samples={samples}"
    length = f"rollout.min_new_tokens={tokens}", f"rollout.max_new_tokens={tokens}"
    return [*EVERY_JOB, *shape, *length, *overrides]


def run_aside(module, *arguments, environment=SHARED):
    """In a process of its own: a job's peak memory starts from its parent's."""
    command = sys.executable, "-m", module, *arguments
    if status := subprocess.run(command, env=os.environ | environment, check=False).returncode:
        sys.exit(status)


def time_job(program, overrides, environment=SHARED, read_card_gb=None):
    seen_on_card = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        metrics, gb_at_step = Path(folder) / "metrics.jsonl", {}
        command = [sys.executable, *program, *overrides, f"output_dir={folder}"]
        process = psutil.Popen(
            command, stdout=log, stderr=subprocess.STDOUT, env=os.environ | environment
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            done = metrics.read_bytes().count(b"\n") if metrics.exists() else 0
            gb_at_step.setdefault(done, process.memory_info().rss / 1e9)
            if read_card_gb:
                seen_on_card.append(read_card_gb())
            time.sleep(0.5)
        if ended[1]:
            log.seek(0)
            status, output = os.waitstatus_to_exitcode(ended[1]), log.read()
            failure = OutOfMemory if OUT_OF_MEMORY.search(output) else SystemExit
            raise failure(f"{' '.join(command)} ended with status {status}:\n{output[-3000:]}")
        steps = list(read_records(metrics))
        timed = sorted(Path(folder).glob("rollouts/*"))[1:]
        lines = (line for file in timed for line in read_records(file))
        kept = [line["scs"]["kept_tokens"] for line in lines if "scs" in line]
    if not all(step["grad_norm"] > 0 for step in steps):
        sys.exit(f"{' '.join(command)} had a step with no gradient, so its time means nothing.")
    gpu_gb = max((step[key] for step in steps if (key := "memory/peak_gb") in step), default=None)
    host_gb, card_gb = ended[2].ru_maxrss * 1024 / 1e9, max(seen_on_card, default=None)
    return Timing(steps[1:], host_gb, gb_at_step, kept, gpu_gb, card_gb)
