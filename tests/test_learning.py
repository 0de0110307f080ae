"""RL lifts `tiny` from chance on a task that needs the image.

The warm start has shuffled options, so it teaches the tags and the colours' names but no letter.
RL then has the options in one order, and only the reward says which letter goes with a colour.
`pytest tests/test_learning.py --seeds 3,4,5` tries other seeds, and all the further algorithms.
"""

from statistics import fmean

import pytest
from PIL import Image

from common.data import shapes
from common.seeding import derive_seed
from tests.helpers import read_jsonl, read_summary, run_here

pytestmark = pytest.mark.slow

TASK = (
    "model=tiny",
    "model.freeze_vision=true",
    "dataset.kinds=[colour]",
    "dataset.size=96",
    "dataset.shuffle_options=false",
    "rollout.questions=8",
    "rollout.samples=16",
    "rollout.max_new_tokens=20",
    "prompt.instruction=Think.",
    # Without a KL, two colours can settle on one letter, and the right one is never tried again.
    "algorithm.kl.coef=0.2",
    "algorithm.kl.estimator=k1",
    "train.lr=8e-4",
    "train.steps=120",
    "train.eval_every=120",
    "train.eval_questions=100",
    "train.save_every=0",
)
ALGORITHMS = ["rloo", "grpo", "reinforce_pp", "reinforce_pp_baseline"]
FURTHER = ["gspo", "dapo", "dr_grpo", "cispo", "gdpo"]
BLANK = Image.new("RGB", (84, 84), "white")


def pytest_generate_tests(metafunc):
    """The suite has time for one, and checks the gradients of the others against TRL's."""
    if "further" in metafunc.fixturenames:
        is_suite = metafunc.config.getoption("seeds") == "0"
        metafunc.parametrize("further", FURTHER[:1] if is_suite else FURTHER)


@pytest.fixture(scope="module")
def start(tmp_path_factory, seed):
    """It has seen the pictures, so a control that leaks one can make use of it."""
    settings = *TASK, f"seed={seed}", "train.steps=0", "train.eval_every=0"
    return run_here(tmp_path_factory.mktemp("start"), *settings) / "start"


@pytest.fixture
def train(tmp_path, start, seed):
    def train_with(algorithm, reward="outcome", *overrides):
        choices = f"algorithm={algorithm}", f"reward={reward}", *overrides
        run = run_here(tmp_path, *TASK, f"model.name={start}", f"seed={seed}", *choices)
        summary, (first, last) = read_summary(run), sampled_accuracy(run)
        print(f"sampled {first:.0%} to {last:.0%}", end=", ")
        print(f"greedy {summary['accuracy_before']:.0%} to {summary['accuracy_after']:.0%}")
        return run

    return train_with


def sampled_accuracy(run):
    """Over the first steps, and over the last epoch, in which each colour is as common."""
    accuracies = [line["reward/accuracy"] for line in read_jsonl(run / "metrics.jsonl")]
    return fmean(accuracies[:4]), fmean(accuracies[-12:])


def stays_near_chance(run):
    """Blind, it gives every question one greedy answer, and each letter is right as often."""
    return sampled_accuracy(run)[1] < 0.35 and read_summary(run)["accuracy_after"] <= 0.25


@pytest.mark.parametrize(
    ("algorithm", "reward"), [*((name, "outcome") for name in ALGORITHMS), ("rloo", "scs")]
)
def test_rl_lifts_tiny_from_chance(train, algorithm, reward):
    assert_lifted(train(algorithm, reward))


def test_a_further_algorithm_lifts_it_too(train, further):
    """With two updates in a step, since with one the losses would all be the same."""
    settings = "train.batch_size=64", "algorithm.dynamic_sampling.max_rounds=2"
    assert_lifted(train(further, "outcome", *settings))


def assert_lifted(run):
    summary, (first, last) = read_summary(run), sampled_accuracy(run)
    assert first < 0.35 and summary["accuracy_before"] < 0.35
    assert last > 0.8 and summary["accuracy_after"] >= 0.9


def test_with_no_kl_and_a_trained_tower_it_learns_two_colours_or_more(train):
    run = train("rloo", "outcome", "algorithm.kl.coef=0", "model.freeze_vision=false")
    first, last = sampled_accuracy(run)
    assert first < 0.35 and last > 0.45


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_with_blank_images_it_stays_near_chance(train, monkeypatch, algorithm):
    monkeypatch.setattr(shapes, "draw_scene", lambda _: BLANK.copy())
    assert stays_near_chance(train(algorithm))


def test_that_control_fails_if_half_of_the_images_leak(train, monkeypatch):
    draw = shapes.draw_scene

    def leaky(scene):
        return draw(scene) if derive_seed(repr(scene), "leak") % 2 else BLANK.copy()

    monkeypatch.setattr(shapes, "draw_scene", leaky)
    assert not stays_near_chance(train("rloo"))
