"""Runs whole trainings and records what each update did. As a program, it does so on workers."""

import gc
import json
import math
import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from common.config.load import compose_config
from common.data import splits
from common.models import head, linear
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.models.sharding import gathered
from common.models.weights import plain_weights
from common.parallel.world import ALONE, joined_world
from common.tasks import train
from common.training import zero
from common.training.learner import Learner
from common.training.loop import Loop
from faithful_rl import Given, Judgement
from tests.forking import on_workers
from tests.helpers import question
from tests.variety import reward_by_ids

PROBE = (question(sizes=[(84, 56)]), (40, 41, 42))

PLAIN = torch.Tensor, torch.nn.Parameter
WEIGHED = ("odd_questions", "kl", "lora", "offload", "bfloat16", "bfloat16_lora")


def flat_in_step_two(completion_ids, trainer_state):
    return [value * (trainer_state.global_step != 1) for value in reward_by_ids(completion_ids)]


class Rescoring:
    """A user's term that pays nothing. It makes a call for each of its worker's groups."""

    def judge(self, groups, context):
        return [list(self._judge(group, context.sampler)) for group in groups]

    def _judge(self, group, sampler):
        (scored,) = sampler.score([Given(group.prompt, [one.ids for one in group.responses])])
        for response, scores in zip(group.responses, scored, strict=True):
            gaps = (abs(a - b) for a, b in zip(response.logprobs, scores, strict=True))
            yield Judgement(0.0, metrics={"score_gap": max(gaps)})


def first_moments(backend):
    trained = {n: w for n, w in backend.policy.model.named_parameters() if w.requires_grad}
    if not backend.policy.in_lockstep:
        masters = zip(trained, backend.masters, strict=True)
        return {name: backend.optimizer.state[w]["exp_avg"].cpu().clone() for name, w in masters}
    from deepspeed.utils import safe_get_full_optimizer_state as whole

    return {name: whole(weight, "exp_avg").cpu().clone() for name, weight in trained.items()}


def frozen_weights(policy):
    frozen = {n: w for n, w in policy.model.named_parameters() if not w.requires_grad}
    with gathered(frozen.values()):
        return {name: weight.detach().cpu().clone() for name, weight in frozen.items()}


def live_storages():
    gc.collect()
    tensors = [one for one in gc.get_objects() if issubclass(type(one), torch.Tensor)]
    storages = (tensor.untyped_storage() for tensor in tensors if type(tensor) in PLAIN)
    return {storage.data_ptr(): storage for storage in storages}


class Messages(TorchDispatchMode):
    """Notes the types of the weights and gradients that workers send each other."""

    def __init__(self, dtypes):
        super().__init__()
        self.dtypes = dtypes

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "c10d":
            sent = (one for one in tree_leaves(args) if isinstance(one, torch.Tensor))
            self.dtypes += {str(t.dtype) for t in sent if t.is_floating_point() and t.numel() > 9}
        return function(*args, **(kwargs or {}))


def record(name, overrides, folder, world):
    """The gradients are read back from Adam's first moments, so they are what it really got."""
    seen = {"gradients": [], "norms": [], "passes": [], "sent": []}
    is_weighed = name in WEIGHED and world is not ALONE
    earlier = live_storages() if is_weighed else {}
    moments = {}
    real_step, real_run, real_embed = Learner.step, Loop.run, Policy.embed
    real_accumulate, real_read = Learner.accumulate, splits.read_shapes

    def step(learner, rate):
        seen["norms"].append(norm := real_step(learner, rate))
        if math.isfinite(norm):
            now = first_moments(learner.backend)
            seen["gradients"].append({k: (now[k] - 0.9 * moments.get(k, 0)) / 0.1 for k in now})
            moments.update(now)
        return norm

    def accumulate(learner, examples, token_losses, *rest):
        is_poisoned = name == "not_finite" and len(seen["norms"]) == 1 and world.is_main
        factor = torch.nan if is_poisoned else 1
        with Messages(seen["sent"]) if name == "bfloat16" else nullcontext():
            return real_accumulate(learner, examples, lambda *a: factor * token_losses(*a), *rest)

    def embed(policy, pack):
        if torch.is_grad_enabled():
            (first, *_) = pack.prompts
            seen["passes"].append("image" if first.images else "text" if first.text else "filler")
        return real_embed(policy, pack)

    def read_shapes(*arguments):
        first, *others = real_read(*arguments)
        if name == "one_image":
            others = [replace(asked, images=()) for asked in others]
        elif name == "same_prompt":
            others = [replace(first, id=asked.id) for asked in others]
        return [first, *others]

    def run(loop):
        summary, policy = real_run(loop), loop.backend.policy
        # Now, since DeepSpeed keeps the weights of a forward pass for the backward one.
        seen["held"] = sum(weight.numel() for weight in policy.parameters())
        if is_weighed:
            loop.validator.engine.sleep()
            own = (t for tensors in (moments, *seen["gradients"]) for t in tensors.values())
            others = {*earlier, *(tensor.data_ptr() for tensor in own)}
            seen["bytes"] = sum(s.nbytes() for at, s in live_storages().items() if at not in others)
        seen["buffers"] = sorted({str(buffer.dtype) for buffer in policy.buffers()})
        for _ in range(100 if name == "lora" else 0):
            dict(plain_weights(policy))
        seen["onednn"] = sum(isinstance(module, linear.FastLinear) for module in policy.modules())
        seen["frozen"] = frozen_weights(policy)
        trees = [Tree(policy.codec.prompt(PROBE[0]), [PROBE[1]])]
        with torch.no_grad():
            seen["probe"] = loop.backend.forward(trees, Decoding(9)).cpu()
        return summary

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "step", step)
        patch.setattr(Learner, "accumulate", accumulate)
        patch.setattr(Loop, "run", run)
        patch.setattr(train, "_draw_page", lambda folder: None)
        patch.setattr(Policy, "embed", embed)
        patch.setattr(splits, "read_shapes", read_shapes)
        # Several chunks of logits, and not as many on each worker.
        patch.setattr(head, "MAX_LOGITS", 512 * 20)
        patch.setattr(zero, "MAX_UNSHARDED_ELEMENTS", 100)
        if name == "onednn" and world is not ALONE:
            # `tiny`'s layers are too small for it otherwise. One process stays the reference.
            patch.setattr(linear, "MIN_WEIGHTS", 1)
        config = compose_config([*overrides, f"output_dir={folder / name}"])
        train.train_in(world, config)
    seen["passes"] = world.gather(seen["passes"])
    if world.is_main:
        torch.save(seen, folder / name / "recorded.pt")


def record_all(plan, folder, world=ALONE):
    for name, overrides in plan.items():
        record(name, overrides, Path(folder), world)


if __name__ == "__main__":
    work = partial(record_all, json.loads(sys.argv[1]), sys.argv[2])
    if "LOCAL_RANK" in os.environ:
        with joined_world() as joined:
            work(joined)
    else:
        on_workers(2, work)
