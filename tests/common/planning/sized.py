"""A Qwen2.5-VL whose tensors outweigh everything else in its process, and its real peak."""

import ctypes
import gc
import json
import sys
from pathlib import Path

import psutil
import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from common.models.tiny import save_tiny
from tests.helpers import QUICK, read_jsonl, run_here


def save_sized(folder, width=384, layers=4):
    save_tiny(folder, seed=0)
    config = AutoConfig.from_pretrained(folder)
    text = config.text_config
    text.hidden_size = config.vision_config.out_hidden_size = width
    text.intermediate_size, text.num_attention_heads = 6 * width, width // 32
    text.num_key_value_heads, text.vocab_size = 4, 4096
    text.num_hidden_layers, text.layer_types = layers, text.layer_types[:1] * layers
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder


def measure_gb(folder, overrides):
    """What the run added to this process's resident memory, at the most."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the kernel's high-water mark.
    before = psutil.Process().memory_info().rss / 1e9
    return read_jsonl(run_here(folder, *overrides) / "metrics.jsonl")[-1]["memory/peak_gb"] - before


if __name__ == "__main__":
    # Whatever a run imports is then in memory already.
    run_here(Path("first"), *QUICK, "train.warm_start.steps=0", "model.lora.rank=1")
    jobs = json.loads(sys.argv[1])
    peaks = {name: measure_gb(Path(name), overrides) for name, overrides in jobs.items()}
    Path("peaks.json").write_text(json.dumps(peaks))
