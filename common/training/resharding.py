"""Reads a worker's share of an optimizer that any number of workers has saved."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from common.errors import UserError
from common.models.policy import Policy
from common.parallel.world import World
from common.training.backend import Backend
from common.training.shard_layout import Layout, locate, zero_layout

MOMENTS = ("exp_avg", "exp_avg_sq")


def read_share(files: Sequence[Path], backend: Backend, world: World) -> dict[str, Tensor]:
    """What `optimizer_state` would have given on this worker. `files` are in the ranks' order."""
    saved = _saved_lengths(files[world.rank % len(files)])
    if not saved:
        # Every update so far was skipped.
        return {}
    lengths = [master.numel() for master in backend.masters]
    if len(files) == world.size and saved == lengths:
        return load_file(files[world.rank])
    layout = _layout_of(backend.policy)
    if not (layout.fits(saved, len(files)) and layout.fits(lengths, world.size)):
        raise UserError(
            f"The optimizer in {files[0].parent} does not fit the trained weights as this run "
            f"divides them. Go on with the {len(files)} workers and the packages that saved it, "
            "which environment.json lists, or choose another output_dir."
        )
    return _reshard(files, layout, saved, lengths, world)


def _layout_of(policy: Policy) -> Layout:
    trained = [weight for weight in policy.parameters() if weight.requires_grad]
    sizes = [getattr(weight, "ds_numel", weight.numel()) for weight in trained]
    return zero_layout(3 if hasattr(trained[0], "ds_numel") else 2, sizes)


def _saved_lengths(path: Path) -> list[int]:
    with safe_open(path, "pt") as file:
        count = sum(key.endswith(".step") for key in file.keys())  # noqa: SIM118
        shapes = (file.get_slice(f"{number}.{MOMENTS[0]}").get_shape() for number in range(count))
        return [torch.Size(shape).numel() for shape in shapes]


def _reshard(
    files: Sequence[Path],
    layout: Layout,
    saved: Sequence[int],
    lengths: Sequence[int],
    world: World,
) -> dict[str, Tensor]:
    saved_ends, ends = list(accumulate(saved)), list(accumulate(lengths))
    with ExitStack() as held:

        @cache
        def opened(rank: int) -> Any:
            return held.enter_context(safe_open(files[rank], "pt"))

        # ZeRO steps all its tensors in every update, so they share one count.
        step = opened(world.rank % len(files)).get_tensor("0.step")
        state = {f"{number}.step": step.clone() for number in range(len(lengths))}
        for number, length in enumerate(lengths):
            state |= {f"{number}.{moment}": torch.zeros(length) for moment in MOMENTS}
        for move in layout.moves(len(files), world.size, world.rank):
            saved_number, source = locate(move.saved_start, move.length, saved_ends)
            number, target = locate(move.start, move.length, ends)
            for moment in MOMENTS:
                tensor = opened(move.saved_rank).get_slice(f"{saved_number}.{moment}")
                state[f"{number}.{moment}"][target] = tensor[source]
    return state
