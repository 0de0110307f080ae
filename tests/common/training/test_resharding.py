"""Real DeepSpeed on four workers, then two, three and one, against one unbroken process."""

import json
import shutil
from contextlib import chdir

import pytest
import torch
from safetensors.torch import load_file

from common.parallel.world import ALONE
from tests.common.training import relay
from tests.helpers import QUICK, assert_gradients_match, read_jsonl, untimed
from tests.processes import FORK, run_to_end
from tests.stored import bfloat16_jobs, jobs

pytestmark = pytest.mark.usefixtures("deepspeed_installed")

# One for each step. Three leave padding in the shards.
WORKERS = [4, 2, 3, 1]
SCENARIOS = {
    "whole": "",
    "lora": "model.lora.rank=4 algorithm.kl.coef=0.1",
    "frozen_offloaded": "model.freeze_vision=true",
}
STAGES = ["zero2", "zero3"]
STORED = {"zero3": 4, "bfloat16_zero2": 3, "bfloat16_zero3": 1}


def overrides(model, backend, name, offload=False):
    return [
        *QUICK,
        *("reward=outcome", "+reward.custom.ids=tests.variety:reward_by_ids"),
        *("rollout.max_new_tokens=9", "train.lr=1e-4", "train.max_grad_norm=1000"),
        *(f"train.steps={len(WORKERS)}", "train.save_every=0", "train.eval_every=0"),
        "dataset.size=24",
        f"model.name={model}",
        f"parallel={backend}",
        f"parallel.offload_optimizer={offload and 'offloaded' in name}",
        *SCENARIOS[name].split(),
    ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, warm_tiny):
    root = tmp_path_factory.mktemp("relay")
    bfloat16_jobs.unpack(root, bfloat16_jobs.ARCHIVE)
    (root / "zero3/summary.json").unlink()
    shutil.rmtree(root / "zero3/checkpoints/step_000004")
    for name in STORED:
        shutil.copytree(root / name, root / "released" / name)
        shutil.rmtree(root / name / "final")
    legs = []
    for step, workers in enumerate(WORKERS, start=1):
        last_step = step if step < len(WORKERS) else None
        leg = {
            f"{stage}_{name}": (overrides(warm_tiny, stage, name, offload=step != 2), last_step)
            for stage in STAGES
            for name in SCENARIOS
        }
        for name in [name for name in STORED if STORED[name] == workers]:
            command = (jobs.JOBS | bfloat16_jobs.JOBS)[name]
            leg[name] = [*command.split(), f"parallel.workers={workers}"], None
        legs.append((workers, leg))
    run_to_end(root, FORK, relay.__file__, json.dumps(legs))
    alone = {f"single_{name}": (overrides(warm_tiny, "single", name), None) for name in SCENARIOS}
    with chdir(root):
        relay.run_leg(relay.composed(alone), ALONE)
    return root


def seen(run, step):
    return torch.load(run / f"seen_{step}.pt")


def gradient(run, step):
    """Read back from Adam's first moments, so it is wrong if they were restored wrongly."""
    now, before = seen(run, step)["moments"], seen(run, step - 1)["moments"] if step > 1 else {}
    return {name: (now[name] - 0.9 * before.get(name, 0)) / 0.1 for name in now}


def final(run):
    return load_file(run / "final/model.safetensors")


def distance(weights, others):
    return torch.cat([(weights[name] - others[name]).flatten() for name in weights]).norm()


@pytest.mark.parametrize("step", range(1, len(WORKERS) + 1), ids=lambda n: f"of_{WORKERS[n - 1]}")
@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("stage", STAGES)
def test_any_number_of_workers_goes_on_with_the_gradients_of_one(runs, stage, name, step):
    ours, alone = runs / f"{stage}_{name}", runs / f"single_{name}"
    assert seen(ours, step)["workers"] == WORKERS[step - 1]
    assert seen(ours, step)["norm"] == pytest.approx(seen(alone, step)["norm"], rel=1e-5)
    assert_gradients_match(gradient(ours, step), gradient(alone, step), 1e-5)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("stage", STAGES)
def test_the_run_ends_on_the_weights_of_an_unbroken_one(runs, warm_tiny, stage, name):
    ours, alone = final(runs / f"{stage}_{name}"), final(runs / f"single_{name}")
    start = load_file(warm_tiny / "model.safetensors")
    print(f"relative {distance(ours, alone) / distance(start, alone):.1e}")
    assert distance(ours, alone) < 1e-4 * distance(start, alone)


def test_the_runs_have_large_weights_sub_groups_and_padding(runs):
    for stage in STAGES:
        first = seen(runs / f"{stage}_frozen_offloaded", 1)
        sizes = [moment.numel() for moment in first["moments"].values()]
        assert min(sizes) < first["bucket"] < max(sizes)
    assert sum(sizes) % 6 and any(size % 3 for size in sizes)
    for name in SCENARIOS:
        counts = {seen(runs / f"zero3_{name}", step)["tensors"] for step in (1, 2, 3)}
        assert len(counts) > 1 and min(counts) > 1


def test_each_file_is_hashed_once_and_a_shard_by_its_own_worker(runs):
    def hashed(workers, folder):
        logs = (runs / f"zero3_whole/hashed_{rank}_of_{workers}.txt" for rank in range(workers))
        lines = (log.read_text().split() for log in logs)
        return [
            [line.partition("/")[2] for line in log if line.startswith(folder)] for log in lines
        ]

    saving, verifying = hashed(4, ".step_000001"), hashed(2, "step_000001")
    for shares in saving, verifying:
        names = [name for share in shares for name in share]
        assert len(set(names)) == len(names) and "model.safetensors" in names
        for rank in range(4):
            assert f"optimizer_{rank}.safetensors" in shares[rank % len(shares)]
    assert set(names) == {"checkpoint.json"}.union(*saving)


def test_format_1_goes_on_with_four_workers_as_it_did_with_two(runs):
    ours, released = runs / "zero3", runs / "released/zero3"
    assert seen(ours, 3)["workers"] == 4 and not (ours / "seen_2.pt").exists()
    for now, then in zip(untimed(ours), untimed(released), strict=True):
        assert {key: now[key] for key in then} == pytest.approx(then, rel=1e-3, abs=1e-4)
    torch.testing.assert_close(final(ours), final(released), rtol=0, atol=5e-5)


@pytest.mark.parametrize("name", ["bfloat16_zero2", "bfloat16_zero3"])
def test_format_1_goes_on_with_other_workers_in_bfloat16(runs, name):
    ours, released = runs / name, runs / "released" / name
    assert seen(ours, 3)["workers"] == STORED[name]
    assert read_jsonl(ours / "metrics.jsonl")[:2] == read_jsonl(released / "metrics.jsonl")[:2]
    start = load_file(released / "checkpoints/step_000002/model.safetensors")
    now = load_file(ours / "checkpoints/step_000003/model.safetensors")
    then = {key: weight for key, weight in final(released).items() if "visual" not in key}
    assert distance(then, now) < 0.05 * distance(then, start)
