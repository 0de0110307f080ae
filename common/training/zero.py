"""DeepSpeed's ZeRO: stage 2 shards gradients and optimizer, and stage 3 the weights too."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from common.config.parts import ZeroSettings
from common.config.schema import ModelConfig
from common.models.codec import Codec
from common.models.devices import default_device
from common.models.loading import open_policy
from common.models.policy import Policy
from common.models.precision import place_weights, trained_weights
from common.parallel.world import World
from common.training.backend import Forward, build_adam

# DeepSpeed's default of 5e8 takes gigabytes whatever the model's size.
MAX_BUCKET_ELEMENTS = 200_000_000
# Norms and biases are not worth a message between the workers each time they are used.
MAX_UNSHARDED_ELEMENTS = 10_000
# The weights that ZeRO-3 keeps whole at a time.
MAX_GATHERED_ELEMENTS = 1_000_000_000


class ZeroBackend:
    def __init__(self, policy: Policy, config: ZeroSettings, world: World) -> None:
        self.policy = policy
        self.optimizer = build_adam(policy, config.train)
        has_masters = policy.compute_dtype != torch.float32
        exact = {w: policy.master_of(w) for w in trained_weights(policy) if has_masters}
        for weight in exact:
            weight.data = weight.data.to(policy.compute_dtype)
        self._workers = world.size
        stage = 3 if config.parallel.name == "zero3" else 2
        settings: dict[str, Any] = _settings(stage, policy, world) | {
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
        if has_masters:
            # DeepSpeed has made them from the rounded weights.
            for weight, value in exact.items():
                _set_master(weight, value, world)
            policy.master_of = _get_master

    def backward(self, loss: Tensor) -> None:
        # DeepSpeed averages over the workers, but each loss is already a share of the whole.
        self._engine.backward(loss * self._workers)

    def step(self, rate: float) -> float:
        self.optimizer.param_groups[0]["lr"] = rate
        self._engine.step()
        if not self._engine.was_step_applied():
            return torch.nan
        return float(self._engine.get_global_grad_norm())


def load_for_zero2(source: str, codec: Codec, config: ModelConfig) -> Policy:
    policy = _open(source, codec, config)
    place_weights(policy, default_device(), policy.compute_dtype)
    return policy


def load_sharded(source: str, codec: Codec, config: ZeroSettings, world: World) -> Policy:
    """Each weight is sharded as soon as it has reached the GPU."""
    deepspeed, policy = _import_deepspeed(), _open(source, codec, config.model)
    first = policy.head.weight
    first.data = first.data.to(default_device()).to(policy.compute_dtype)
    deepspeed.zero.Init(policy.head, config_dict_or_path=_settings(3, policy, world))
    shard: Any = first.convert_to_zero_parameters  # type: ignore[attr-defined]
    place_weights(policy, default_device(), policy.compute_dtype, lambda w: shard(param_list=[w]))
    # Workers that skipped the tower for different images would gather different weights.
    policy.frozen_features = None
    return policy


def load_sharded_reference(
    source: str, codec: Codec, config: ZeroSettings, world: World
) -> Forward:
    reference = load_sharded(source, codec, config, world).requires_grad_(False)
    engine: Forward = _start_engine(reference, _settings(3, reference, world), optimizer=None)
    return engine


def _open(source: str, codec: Codec, config: ModelConfig) -> Policy:
    """The masters stay in the model's files, until each worker takes its shard of them."""
    policy = open_policy(source, codec, config)
    if policy.compute_dtype != torch.float32:
        stored = {weight: weight.data for weight in trained_weights(policy)}
        policy.master_of = lambda weight: stored.get(weight, weight.data)
    return policy


def _set_master(weight: nn.Parameter, value: Tensor, world: World) -> None:
    from deepspeed import utils

    if hasattr(weight, "ds_id"):
        # Setting the whole value fails where the workers do not divide it evenly.
        size = math.ceil(value.numel() / world.size)
        shard = value.flatten()[world.rank * size : (world.rank + 1) * size]
        utils.safe_set_local_fp32_param(weight, nn.functional.pad(shard, (0, size - len(shard))))
    else:
        utils.safe_set_full_fp32_param(weight, value)


def _get_master(weight: nn.Parameter) -> Tensor:
    from deepspeed import utils

    master: Tensor = utils.safe_get_full_fp32_param(weight) if weight.requires_grad else weight
    return master.data


def _settings(stage: int, policy: Policy, world: World) -> dict[str, Any]:
    return {
        "train_micro_batch_size_per_gpu": 1,
        "train_batch_size": world.size,
        "bf16": {"enabled": policy.compute_dtype == torch.bfloat16},
        # The workers send bfloat16, but a sum of many micro-batches would lose the later ones.
        "data_types": {"grad_accum_dtype": "fp32"},
        "zero_optimization": {
            "stage": stage,
            "stage3_param_persistence_threshold": MAX_UNSHARDED_ELEMENTS,
            "stage3_max_live_parameters": MAX_GATHERED_ELEMENTS,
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
