"""DeepSpeed's ZeRO: stage 2 shards gradients and optimizer, and stage 3 the weights too."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from common.config.schema import Config
from common.models.codec import Codec
from common.models.loading import load_policy
from common.models.policy import Policy
from common.models.sharding import sharded_loading
from common.parallel.world import World
from common.training.backend import Forward, build_adam

# DeepSpeed's default of 5e8 takes gigabytes whatever the model's size.
MAX_BUCKET_ELEMENTS = 200_000_000
# Norms and biases are not worth a message between the workers each time they are used.
MAX_UNSHARDED_ELEMENTS = 10_000


class ZeroBackend:
    def __init__(self, policy: Policy, config: Config, world: World) -> None:
        self.policy = policy
        self.optimizer = build_adam(policy)
        self._workers = world.size
        stage = 3 if config.parallel.name == "zero3" else 2
        settings: dict[str, Any] = _settings(stage, world) | {
            "gradient_clipping": config.train.max_grad_norm,
            # The number of micro-batches varies, so `step` marks the end of each update.
            "managed_gradient_accumulation": False,
            # Its own optimizer for the host would have to be compiled first.
            "zero_force_ds_cpu_optimizer": False,
        }
        if config.parallel.offload_optimizer:
            settings["zero_optimization"]["offload_optimizer"] = {"device": "cpu"}
        self._engine = _start_engine(policy, settings, self.optimizer)
        self.forward: Forward = self._engine
        zero = self._engine.optimizer
        self.masters: Sequence[Tensor] = (
            zero.fp32_partitioned_groups_flat
            if stage == 3
            else zero.single_partition_of_fp32_groups
        )

    def backward(self, loss: Tensor) -> None:
        # DeepSpeed averages over the workers, but each loss is already a share of the whole.
        self._engine.backward(loss * self._workers)

    def step(self, rate: float) -> float:
        self.optimizer.param_groups[0]["lr"] = rate
        self._engine.step()
        if not self._engine.was_step_applied():
            return torch.nan
        return float(self._engine.get_global_grad_norm())


def load_sharded(source: str, codec: Codec, config: Config, world: World) -> Policy:
    _import_deepspeed()
    with sharded_loading(_settings(3, world)):
        policy = load_policy(source, codec, config.model)
    # Workers that skipped the tower for different images would gather different weights.
    policy.frozen_features = None
    return policy


def load_sharded_reference(source: str, codec: Codec, config: Config, world: World) -> Forward:
    reference = load_sharded(source, codec, config, world).requires_grad_(False)
    engine: Forward = _start_engine(reference, _settings(3, world), optimizer=None)
    return engine


def _settings(stage: int, world: World) -> dict[str, Any]:
    """No bf16 section: the weights stay float32, and `Policy` computes under autocast."""
    return {
        "train_micro_batch_size_per_gpu": 1,
        "train_batch_size": world.size,
        "zero_optimization": {
            "stage": stage,
            "stage3_param_persistence_threshold": MAX_UNSHARDED_ELEMENTS,
        },
    }


def _start_engine(policy: Policy, settings: dict[str, Any], optimizer: Any) -> Any:
    policy.in_lockstep = True
    size = sum(getattr(weight, "ds_numel", weight.numel()) for weight in policy.parameters())
    settings["zero_optimization"]["reduce_bucket_size"] = min(size, MAX_BUCKET_ELEMENTS)
    return _import_deepspeed().initialize(model=policy, optimizer=optimizer, config=settings)[0]


def _import_deepspeed() -> Any:
    import deepspeed

    # DeepSpeed calls these, and a user can do nothing about it.
    warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+` is deprecated", FutureWarning)
    # On a CPU, the first start would spend a minute or two compiling a shared-memory transport.
    deepspeed.ops.__compatible_ops__ = {}
    deepspeed.init_distributed(torch.distributed.get_backend(), verbose=False)
    return deepspeed
