"""The GPU's part of `make bench`: a random Qwen2.5-VL in our trainer and in TRL's."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
from hydra.errors import HydraException

from common.errors import UserError
from common.evaluation.tables import markdown_table
from tests.speed.gpu_job import prepare_job
from tests.speed.timing import OURS, SHARED, OutOfMemory, Timing, time_job
from tests.speed.trl_search import search

PHASES = ("sync", "rollout", "reward", "update")
LORA = "model.lora.rank=16"
FROZEN_WITH_KL = LORA, "model.freeze_vision=true", "algorithm.kl.coef=0.01"
TRL_WEIGHTS = {"TRL": "float32", "TRL, bfloat16 weights": "bfloat16"}


@dataclass(frozen=True)
class Row:
    name: str
    timing: Timing | None
    """None if it ran out of memory."""
    planned_gb: float | None = None


def environment():
    shared = SHARED | {"VLLM_NO_USAGE_STATS": "1"}
    if not torch.cuda.is_available():
        return shared
    # TRL would spread itself over all the GPUs that it sees.
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    return shared | {"CUDA_VISIBLE_DEVICES": first}


def read_card_gb():
    """Through NVML, so that this process takes none of the card."""
    return torch.cuda.device_memory_used(0) / 1e9


def measure(name, program, settings, size):
    reader = read_card_gb if torch.cuda.is_available() and find_spec("pynvml") else None
    try:
        timing = time_job(program, settings, environment(), reader)
    except OutOfMemory:
        print(f"{name}: out of memory", flush=True)
        return None
    if timing.mean("response/tokens") != size.tokens:
        sys.exit(f"{name} did not sample {size.tokens} tokens, so its time means nothing.")
    print(f"{name}: {timing.span()} s", flush=True)
    return timing


def planned_gb(settings):
    with tempfile.TemporaryDirectory() as folder:
        command = sys.executable, *OURS, "task=plan", *settings, f"output_dir={folder}"
        ended = subprocess.run(
            command, env=os.environ | environment(), capture_output=True, text=True, check=False
        )
        if (summary := Path(folder) / "summary.json").exists():
            return json.loads(summary.read_text())["gpu_gb"]["peak"]
    print(f"task=plan gave no figure:\n{ended.stderr[-1000:]}", flush=True)
    return None


def ours(name, settings, size):
    return Row(name, measure(name, OURS, settings, size), planned_gb(settings))


def trls(name, settings, size):
    def run(tried):
        return measure(f"TRL, {tried}", tried.program(), settings, size)

    modes = ("sleeps", "awake") if torch.cuda.is_available() else ("awake",)
    found = search(run, TRL_WEIGHTS[name], size.trl_micro_batches, modes)
    for title, best in zip((f"{name}, vLLM", name), found, strict=True):
        if best:
            print(f"The best for {title}: {best[0]}", flush=True)
        yield Row(title, best and best[1])


def cells(row, size):
    def figure(value, form=".1f"):
        return "-" if value is None else format(value, form)

    timing, planned = row.timing, row.planned_gb
    if not timing:
        return [row.name, "out of memory", *["-"] * (len(PHASES) + 3), figure(planned), "-"]
    keys = [f"time/{phase}" for phase in PHASES]
    return [
        row.name,
        timing.span(),
        *(figure(timing.mean(key) if key in timing.steps[0] else None, ".2f") for key in keys),
        figure(size.questions * size.samples * size.tokens / timing.mean(), ".0f"),
        figure(timing.card_gb),
        figure(timing.gpu_gb),
        figure(planned),
        figure(planned / timing.gpu_gb - 1 if planned and timing.gpu_gb else None, "+.0%"),
    ]


def table(title, rows, size):
    memory = "Card GB", "Peak GB", "Planned GB", "Plan's error"
    header = title, "Seconds a step", *PHASES, "Tokens a second", *memory
    return markdown_table(header, [cells(row, size) for row in rows])


def small_model(settings, size):
    yield ours("ours, vLLM", [*settings, "engine=vllm"], size)
    yield ours("ours", settings, size)
    yield ours("ours, LoRA, vLLM", [*settings, LORA, "engine=vllm"], size)
    for name in TRL_WEIGHTS:
        yield from trls(name, settings, size)


def large_model(settings, size):
    name, settings = "ours, LoRA, frozen tower, KL", [*settings, *FROZEN_WITH_KL]
    yield ours(f"{name}, vLLM", [*settings, "engine=vllm"], size)
    yield ours(name, settings, size)


def compare(size, overrides):
    on_gpu = torch.cuda.is_available()
    print(f"On {describe_card() if on_gpu else 'the CPU'}.", flush=True)
    for group, jobs in ("qwen2_5_vl_3b", small_model), ("qwen2_5_vl_7b", large_model):
        with tempfile.TemporaryDirectory(prefix="faithful-rl-bench-") as folder:
            try:
                settings = prepare_job(size, group, overrides, Path(folder))
            except (UserError, HydraException) as error:
                sys.exit(str(error))
            rows = list(jobs(settings, size))
        title = f"{'toy ' * size.toy}{group}, {size.questions} x {size.samples} x {size.tokens}"
        print(f"\n{table(title, rows, size)}\n", flush=True)


def describe_card():
    card = torch.cuda.get_device_properties(0)
    return f"{card.name}, {card.total_memory / 1e9:.0f} GB"
