"""Makes real runs run out of memory. As a program, it does so in two ZeRO workers."""

import json
import os
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.multiprocessing import start_processes

from common.config.load import compose_config
from common.errors import UserError
from common.models.loading import quieten_libraries
from common.parallel import launch, world
from common.sampling.replica import ReplicaSampler
from common.sampling.transformers_engine import TransformersSampler
from common.tasks import train
from common.training.loop import Loop
from common.training.validation import Validator
from common.training.zero import ZeroBackend
from tests.helpers import QUICK
from tests.processes import free_port

CUDA = "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.19 GiB"
COMMAND_BEGINS = "The command begins."
# Three steps of three updates. Validation comes first and last, and the only save last.
SETTINGS = (
    *QUICK,
    *("reward=outcome", "+reward.custom.ids=tests.variety:reward_by_ids"),
    *("rollout.max_new_tokens=6", "dataset.limit=8", "train.eval_questions=2"),
    *("train.steps=3", "train.batch_size=4", "train.lr=1e-3", "model.max_pixels=3136"),
)


def run_out():
    raise torch.OutOfMemoryError(CUDA)


@contextmanager
def failing(owner, method, step, when=lambda calls, *arguments: True, fail=run_out):
    """In this step, the method does its work and then fails."""
    real, real_advance = getattr(owner, method), Loop._advance
    now = {"step": 0, "calls": 0}

    def advance(loop, number, *rest):
        now["step"] = number
        return real_advance(loop, number, *rest)

    def faulty(*arguments, **keywords):
        result = real(*arguments, **keywords)
        now["calls"] += now["step"] == step
        if now["step"] == step and when(now["calls"], *arguments):
            fail()
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loop, "_advance", advance)
        patch.setattr(owner, method, faulty)
        yield


def fail_in_a_pass(completions, trainer_state):
    """A reward that leaves the second worker without memory for step 4's first gradient."""
    if os.environ["RANK"] == "1" and trainer_state.global_step == 3:
        ZeroBackend.backward = lambda *_: run_out()
    return [0.0] * len(completions)


SHARED_FAULTS = {
    "sampling": (TransformersSampler, "sample", 2),
    "waking": (ReplicaSampler, "wake", 3),
    "validation": (Validator, "_grade", 3),
}


def _train(joined, folder, model):
    settings = f"model.name={model}", "parallel=zero3", f"output_dir={folder}"
    try:
        train.train_in(joined, compose_config([*SETTINGS, *settings]))
    except UserError as error:
        return str(error), sorted(path.name for path in folder.glob("checkpoints/*"))
    return None


def _work(rank, port, root, model):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    seen = {}
    try:
        with world.joined_world() as joined:
            _train(joined, root / "whole", model)
            for name, fault in SHARED_FAULTS.items():
                with failing(*fault, when=lambda *_: rank == 1):
                    seen[name] = _train(joined, root / "run", model)
            _train(joined, root / "run", model)
            # The second worker leaves the first in a collective, and then leaves for good.
            world.SECONDS_TO_MEET = 0.1
            joined.in_concert(run_out if rank else torch.distributed.barrier)
    except UserError as error:
        seen["left_waiting"] = str(error), getattr(error, "is_shared", False)
    (root / f"seen_{rank}.json").write_text(json.dumps(seen))
    os._exit(0)


if __name__ == "__main__":
    # The workers are forked, so that the imports are paid for once.
    launch.LaunchConfig = partial(launch.LaunchConfig, start_method="fork")
    quieten_libraries()
    import deepspeed  # noqa: F401

    import common.assembly.training  # noqa: F401
    import run

    train._draw_page = lambda folder: None
    model = sys.argv[1]
    start_processes(_work, (free_port(), Path.cwd(), model), 2, start_method="fork")
    print(COMMAND_BEGINS, flush=True)
    sys.argv[1:] = [
        *SETTINGS,
        *(f"model.name={model}", "output_dir=in_a_pass", "train.eval_every=0", "train.steps=4"),
        *("train.save_every=2", "parallel=zero3", "parallel.workers=2"),
        "+reward.custom.x=tests.common.memory.faults:fail_in_a_pass",
    ]
    run.main()
