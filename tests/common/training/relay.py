"""Runs that take each step with another number of workers. As a program, it starts them."""

import json
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import torch

from common import files
from common.config.load import compose_config
from common.errors import Stopped
from common.tasks import train
from common.training import zero
from common.training.learner import Learner
from tests.common.training.recording import first_moments
from tests.forking import on_workers

# `tiny` has weights on both sides of this, and the adapters of `lora` fill several buckets.
BUCKET = 3000
# DeepSpeed's is 1e9, which a worker's shard of a 3B model exceeds with up to three workers.
SUB_GROUP = 1500


def take_steps(world, config, last_step):
    """Stops the run as a scheduler does, and keeps what each update left in RUN/seen_STEP.pt."""
    import deepspeed

    run, seen = Path(config.output_dir), {}
    real_step, real_initialize, real_digest = Learner.step, deepspeed.initialize, files.digest_file

    def initialize(**arguments):
        settings = arguments["config"]["zero_optimization"]
        settings["sub_group_size"], seen["bucket"] = SUB_GROUP, settings["reduce_bucket_size"]
        return real_initialize(**arguments)

    def step(learner, rate):
        norm, backend = real_step(learner, rate), learner.backend
        number = int(backend.optimizer.state[backend.masters[0]]["step"])
        found = {"norm": norm, "moments": first_moments(backend), "tensors": len(backend.masters)}
        if world.is_main:
            torch.save(seen | found | {"workers": world.size}, run / f"seen_{number}.pt")
        if number == last_step:
            os.kill(os.getpid(), signal.SIGTERM)
        return norm

    def digest_file(path):
        with (run / f"hashed_{world.rank}_of_{world.size}.txt").open("a") as log:
            print(f"{path.parent.name}/{path.name}", file=log)
        return real_digest(path)

    with pytest.MonkeyPatch.context() as patch, suppress(Stopped):
        patch.setattr(Learner, "step", step)
        patch.setattr(deepspeed, "initialize", initialize)
        patch.setattr(files, "digest_file", digest_file)
        patch.setattr(train, "_draw_page", lambda folder: None)
        patch.setattr(zero, "MAX_BUCKET_ELEMENTS", BUCKET)
        patch.setattr(zero, "MAX_UNSHARDED_ELEMENTS", 100)
        train.train_in(world, config)


def run_leg(runs, world):
    for config, last_step in runs:
        take_steps(world, config, last_step)


def composed(plan):
    return [
        (compose_config([*overrides, f"output_dir={name}"]), last_step)
        for name, (overrides, last_step) in plan.items()
    ]


if __name__ == "__main__":
    for workers, plan in json.loads(sys.argv[1]):
        on_workers(workers, partial(run_leg, composed(plan)))
