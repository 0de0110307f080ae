"""A step's speed and peak of memory."""

import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

from common.data.shapes import shapes_question
from common.parallel.world import World
from common.tracking import metrics
from common.training.supervised import demonstration
from tests.common.memory.faults import SETTINGS
from tests.helpers import read_jsonl, run_here


def first_line(folder, model, *overrides, page=False):
    settings = f"model.name={model}", "train.steps=1", "train.eval_every=0", "dataset.limit=3"
    run_here(folder, *SETTINGS, *settings, *overrides, page=page)
    (line,) = read_jsonl(folder / "metrics.jsonl")
    return line


def test_rl_logs_its_speed_and_peak_and_the_page_shows_them(tmp_path, tiny_folder):
    resident = psutil.Process().memory_info().rss / 1e9
    line = first_line(tmp_path, tiny_folder, page=True)
    tokens = sum(row["tokens"] for row in read_jsonl(tmp_path / "rollouts/step_000001.jsonl"))
    assert line["tokens_per_second"] * line["time/step"] == pytest.approx(tokens)
    assert 0.99 * resident < line["memory/peak_gb"] < psutil.virtual_memory().total / 1e9
    shown = f"{line['tokens_per_second']:,.0f} response tokens a second"
    assert shown in (tmp_path / "report.html").read_text("utf-8")


def test_sft_counts_its_demonstrations_and_the_fullest_worker(
    tmp_path, tiny_folder, tiny, monkeypatch
):
    def gather(world, item):
        return [item, 999.0] if isinstance(item, float) else [item]

    monkeypatch.setattr(World, "gather", gather)
    line = first_line(tmp_path, tiny_folder, "algorithm=sft")
    texts = [demonstration(shapes_question("train", number)) for number in range(3)]
    tokens = sum(len(tiny.codec.encode(text)) + 1 for text in texts)
    assert line["tokens_per_second"] * line["time/step"] == pytest.approx(tokens)
    assert line["memory/peak_gb"] == 999


class Card:
    """torch.cuda's statistics and queue of kernels, with 40 GB that vLLM holds in 41."""

    def __init__(self, monkeypatch):
        self.clock, self.queued, self.peak = 0.0, 0.0, 0.0
        self.pool = SimpleNamespace(is_asleep=True)
        segments = [
            {"address": 1, "allocated_size": 10e9, "total_size": 10e9},
            {"address": 2, "allocated_size": 40e9, "total_size": 41e9},
        ]
        allocator = SimpleNamespace(instance=SimpleNamespace(pointer_to_data={2: self.pool}))
        cumem = SimpleNamespace(CuMemAllocator=allocator)
        monkeypatch.setitem(sys.modules, "vllm.device_allocator.cumem", cumem)
        monkeypatch.setattr(metrics, "time", SimpleNamespace(perf_counter=lambda: self.clock))
        for name, function in {
            "is_initialized": lambda: True,
            "synchronize": self.synchronize,
            "reset_peak_memory_stats": lambda: setattr(self, "peak", 50e9),
            "max_memory_allocated": lambda: self.peak,
            "memory_snapshot": lambda include_traces: segments,
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    def synchronize(self):
        self.clock, self.queued = self.clock + self.queued, 0.0

    def launch(self, seconds, gigabytes):
        self.queued += seconds
        self.peak = max(self.peak, 50e9 + gigabytes * 1e9)


@pytest.mark.parametrize(("update_gb", "peak_gb"), [(30, 52), (60, 70)])
def test_on_a_gpu_a_sleeping_vllm_is_not_counted_and_kernels_are_waited_for(
    monkeypatch, update_gb, peak_gb
):
    card = Card(monkeypatch)
    card.launch(seconds=100, gigabytes=100)
    watch = metrics.Stopwatch()
    with watch.phase("sync"):
        card.launch(seconds=1, gigabytes=5)
        card.pool.is_asleep = False
    with watch.phase("rollout"):
        card.launch(seconds=2, gigabytes=2)
    with watch.phase("update"):
        card.pool.is_asleep = True
        card.launch(seconds=4, gigabytes=update_gb)
    times = {"time/step": 7, "time/sync": 1, "time/rollout": 2, "time/update": 4}
    assert watch.metrics(70) == times | {"tokens_per_second": 10, "memory/peak_gb": peak_gb}
