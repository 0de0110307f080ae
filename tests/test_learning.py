"""RL lifts `tiny` from chance on a task that needs the image.

The warm start has shuffled options, so it teaches the tags and the colours' names but no letter.
RL then has the options in one order, and only the reward says which letter goes with a colour.
"""

from statistics import fmean

import pytest
from PIL import Image

from common.data import shapes
from common.training import start_cache
from tests.helpers import read_jsonl, read_summary, run_here

TASK = (
    "model=tiny",
    "dataset.kinds=[colour]",
    "dataset.shuffle_options=false",
    "rollout.questions=24",
    "rollout.samples=4",
    "prompt.instruction=Think.",
    "train.warm_start.cache=true",
    "train.lr=4e-4",
    "train.steps=100",
    "train.eval_every=100",
)
ALGORITHMS = ["rloo", "grpo", "reinforce_pp", "reinforce_pp_baseline"]


@pytest.fixture(autouse=True)
def shared_warm_starts(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(start_cache, "cache_folder", tmp_path_factory.getbasetemp().joinpath)


def sampled_accuracy(run):
    accuracies = [line["reward/accuracy"] for line in read_jsonl(run / "metrics.jsonl")]
    return fmean(accuracies[:2]), fmean(accuracies[-5:])


@pytest.mark.parametrize(
    ("algorithm", "reward"), [*((name, "outcome") for name in ALGORITHMS), ("rloo", "scs")]
)
def test_rl_lifts_tiny_from_chance(tmp_path, algorithm, reward):
    run = run_here(tmp_path, *TASK, f"algorithm={algorithm}", f"reward={reward}")
    summary, (first, last) = read_summary(run), sampled_accuracy(run)
    print(f"{summary['accuracy_before']:.1%} before, {summary['accuracy_after']:.1%} after")
    assert first < 0.35 and summary["accuracy_before"] < 0.35
    assert last > 0.8 and summary["accuracy_after"] >= 0.9


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_with_blank_images_it_stays_near_chance(tmp_path, monkeypatch, algorithm):
    monkeypatch.setattr(shapes, "draw_scene", lambda _: Image.new("RGB", (84, 84), "white"))
    run = run_here(tmp_path, *TASK, f"algorithm={algorithm}", "reward=outcome")
    assert sampled_accuracy(run)[1] < 0.35 and read_summary(run)["accuracy_after"] < 0.35
