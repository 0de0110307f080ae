"""Whole runs of the further algorithms: in small micro-batches, and on two ZeRO workers."""

import json

import pytest
import torch

from tests.common.training import own_functions, recording
from tests.helpers import QUICK, assert_gradients_match, untimed
from tests.processes import FORK, FORKED_RUN, run_to_end, started

pytestmark = pytest.mark.usefixtures("deepspeed_installed")

OWN = own_functions.__file__
# Four updates of two sizes, so that most ratios are not 1.
SHARED = """
    reward=outcome +reward.custom.ids=tests.variety:reward_by_ids
    train.steps=1 train.batch_size=8 train.rollout_epochs=2 train.lr=1e-4
    train.max_grad_norm=1000 train.save_every=0 train.eval_every=0
"""
SCENARIOS = {
    "dapo": f"algorithm=dapo +reward.custom.some={OWN}:varies_at_times "
    "algorithm.dynamic_sampling.term=some",
    "dr_grpo": "algorithm=dr_grpo model.path=general train.weight_decay=10",
    "gspo": "algorithm=gspo train.lr=1e-5",
    "cispo": "algorithm=cispo model.lora.rank=4 algorithm.kl.place=loss algorithm.kl.coef=0.1",
    "gdpo": "algorithm=gdpo algorithm.entropy_coef=0.1 rollout.top_k=3",
    "own": f"algorithm.loss={OWN}:with_kl_and_entropy algorithm.baseline={OWN}:by_ids_alone",
}
LAYOUTS = {
    "whole": "parallel=single",
    "parted": "parallel=single train.micro_batch_tokens=1",
    "zero2": "parallel=zero2",
    "zero3": "parallel=zero3",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, warm_tiny):
    root = tmp_path_factory.mktemp("algorithms")
    for name, layout in LAYOUTS.items():
        plan = {
            scenario: [*QUICK, f"model.name={warm_tiny}", *f"{SHARED} {layout} {own}".split()]
            for scenario, own in SCENARIOS.items()
        }
        if "zero" in name:
            run_to_end(root, FORK, recording.__file__, json.dumps(plan), root / name)
        else:
            recording.record_all(plan, root / name)
    return root


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("layout", ["parted", "zero2", "zero3"])
def test_neither_micro_batches_nor_workers_change_gradients_or_metrics(runs, layout, scenario):
    whole, other = (torch.load(runs / one / scenario / "recorded.pt") for one in ("whole", layout))
    assert len(whole["norms"]) == 4 and sum(norm > 0 for norm in whole["norms"]) >= 2
    assert other["norms"] == pytest.approx(whole["norms"], rel=1e-5)
    pairs = zip(other["gradients"], whole["gradients"], whole["norms"], strict=True)
    for found, expected, norm in pairs:
        if norm:
            assert_gradients_match(found, expected, 1e-5)
    (expected,), (found,) = (untimed(runs / one / scenario) for one in ("whole", layout))
    assert found == pytest.approx(expected, abs=1e-5, rel=1e-5)


def test_the_scenarios_clip_and_sample_again(runs):
    assert untimed(runs / "zero3" / "gspo")[0]["clip_fraction"] > 0
    assert untimed(runs / "zero3" / "dapo")[0]["sampling/rounds"] > 1


def test_a_loss_that_fails_on_one_worker_stops_both_with_its_message(tmp_path, warm_tiny):
    settings = f"""
        model.name={warm_tiny} {SHARED} parallel=zero3 parallel.workers=2 output_dir=run
        algorithm.loss={OWN}:fails_on_the_second_worker
    """
    with started(tmp_path, *FORKED_RUN, *QUICK, *settings.split()) as job:
        assert job.wait() == 1 and not job.survivors()
        assert job.output.count("raised KeyError: 'mine'") == 1 and "Traceback" not in job.output
