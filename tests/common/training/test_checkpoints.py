"""Checkpoints of made-up optimizers, saved and read by workers that are threads."""

import json
import math
from collections import defaultdict
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from common import files
from common.errors import UserError
from common.training import checkpoints, resharding
from common.training.backend import optimizer_state
from common.training.checkpoints import Checkpoints, Progress
from common.training.digests import share_files
from common.training.shard_layout import zero_layout
from tests.common.parallel.threads import on_threads

SIZES = [7, 1, 40, 12, 5]


def shard(stage, sizes, workers, rank):
    """Of weights whose elements count from 1. Real DeepSpeed is in test_resharding.py."""
    whole = torch.arange(1.0, sum(sizes) + 1)
    blocks, unit = (whole.split(sizes), workers) if stage == 3 else ([whole], 2 * workers)
    padded = (nn.functional.pad(block, (0, -len(block) % unit)) for block in blocks)
    return [block.view(workers, -1)[rank] for block in padded]


def backend_of(stage, world, sizes=SIZES, cut=2, stepped=True):
    weights = nn.ParameterList(torch.zeros(size) for size in sizes)
    for weight in weights if stage == 3 else ():
        weight.ds_numel = weight.numel()
    parts = shard(stage, sizes, world.size, world.rank)
    masters = [torch.cat(group) for group in (parts[:cut], parts[cut:]) if group]
    state = defaultdict(dict)
    for master in masters if stepped else ():
        state[master] = {"step": torch.tensor(9.0), "exp_avg": -master, "exp_avg_sq": master**2}
    return SimpleNamespace(policy=weights, masters=masters, optimizer=SimpleNamespace(state=state))


@pytest.fixture
def store(tmp_path, monkeypatch):
    def model_writer(policy, world):
        return lambda folder: world.is_main and (folder / "model.safetensors").write_text("model")

    monkeypatch.setattr(checkpoints, "model_writer", model_writer)
    monkeypatch.setattr(checkpoints, "write_model_note", lambda *_: None)
    return lambda world: Checkpoints(tmp_path, 2, world, adapter_only=False)


def save(store, workers, stage=3, step=1, **options):
    def work(world):
        store(world).save(backend_of(stage, world, **options), Progress("", step))

    assert on_threads(workers, work) == [None] * workers


def restore(store, workers, stage=3, **options):
    def work(world):
        backend = backend_of(stage, world, stepped=False, **options)
        store(world).restore_optimizer(backend, store(world).newest_whole())
        return optimizer_state(backend)

    return on_threads(workers, work)


@given(
    st.sampled_from([2, 3]),
    st.lists(st.integers(1, 40), min_size=1, max_size=6),
    st.integers(1, 9),
    st.integers(1, 9),
)
def test_the_moves_make_each_new_shard(stage, sizes, before, after):
    saved = [torch.cat(shard(stage, sizes, before, rank)) for rank in range(before)]
    for rank in range(after):
        expected = torch.cat(shard(stage, sizes, after, rank))
        made = torch.zeros_like(expected)
        for move in zero_layout(stage, sizes).moves(before, after, rank):
            source = saved[move.saved_rank].narrow(0, move.saved_start, move.length)
            made.narrow(0, move.start, move.length).copy_(source)
        assert torch.equal(made, expected)


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2), (1, 3), (5, 1), (3, 3)])
@pytest.mark.parametrize("stage", [2, 3])
def test_every_bit_arrives_with_other_workers_or_sub_groups(store, stage, before, after):
    save(store, before, stage, cut=2)
    expected = on_threads(after, lambda world: optimizer_state(backend_of(stage, world, cut=3)))
    torch.testing.assert_close(restore(store, after, stage, cut=3), expected, rtol=0, atol=0)


@pytest.mark.parametrize("stage", [2, 3])
def test_the_workers_read_each_element_once_between_them(store, stage, monkeypatch):
    real_open, read = resharding.safe_open, []

    class Counted:
        def __init__(self, real):
            self.real = real

        def __getattr__(self, name):
            return getattr(self.real, name)

        def __enter__(self):
            return self

        def __exit__(self, *error):
            self.real.__exit__(*error)

        def get_slice(self, key):
            return Counted(self.real.get_slice(key))

        def get_tensor(self, key):
            return self.real.get_tensor(key) if "step" in key else self.get_slice(key)[:]

        def __getitem__(self, place):
            read.append(len(self.real[place]))
            return self.real[place]

    save(store, 2, stage)
    monkeypatch.setattr(resharding, "safe_open", lambda *args: Counted(real_open(*args)))
    restore(store, 4, stage)
    assert sum(read) == 2 * sum(SIZES) and max(read) <= math.ceil(sum(SIZES) / 4) + 1


def test_an_optimizer_that_never_stepped_stays_empty(store):
    save(store, 2, stepped=False)
    assert restore(store, 3) == [{}] * 3


@pytest.mark.parametrize("sizes", [[*SIZES, 4], [40, 1, 7, 12, 5]], ids=["more", "reordered"])
def test_an_optimizer_of_other_weights_is_refused(store, sizes):
    save(store, 2)
    for outcome in restore(store, 3, sizes=sizes):
        assert isinstance(outcome, UserError) and "with the 2 workers" in str(outcome)


def claim_two_workers(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"workers": 2}))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("optimizer_3.safetensors", lambda file: file.write_bytes(file.read_bytes()[:-1] + b"?")),
        ("optimizer_1.safetensors", lambda file: file.unlink()),
        ("checkpoint.json", claim_two_workers),
    ],
)
def test_damage_that_one_worker_finds_sends_all_back(store, tmp_path, capsys, name, damage):
    for step in 1, 2:
        save(store, 4, step=step)
    damage(tmp_path / "step_000002" / name)
    found = on_threads(2, lambda world: store(world).newest_whole())
    assert [checkpoint.progress.step for checkpoint in found] == [1, 1]
    assert capsys.readouterr().out.count(name) == 1 and (tmp_path / "damaged_step_000002").exists()


def test_a_node_that_cannot_see_a_checkpoint_does_not_discard_it(store, tmp_path, monkeypatch):
    real_digest = files.digest_file

    def digest_file(path):
        return real_digest(path.with_name("elsewhere") if "optimizer_1" in path.name else path)

    def save_another(world):
        store(world).save(backend_of(3, world), Progress("", 2))

    save(store, 2)
    monkeypatch.setattr(files, "digest_file", digest_file)
    for outcome in *restore(store, 2), *on_threads(2, save_another):
        assert isinstance(outcome, UserError) and "same output_dir" in str(outcome)
    assert [path.name for path in tmp_path.iterdir()] == ["step_000001"]


def test_the_shared_files_go_to_whoever_has_least_to_read():
    sizes = {"own_0": 5, "own_1": 5, "own_2": 5, "large": 9, "medium": 6, "small": 2}
    shares = share_files(sizes, ["own_0", "own_1", "own_2"], workers=2)
    assert shares == [["own_0", "own_2", "medium"], ["own_1", "large", "small"]]
