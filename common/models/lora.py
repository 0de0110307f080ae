"""Low-rank adapters, through peft."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from common.config.schema import LoraConfig
from common.errors import UserError
from common.formats import ADAPTER_FILE
from common.models.linear import FastLinear
from common.models.policy import Policy
from common.models.sharding import gathered
from common.seeding import derive_seed


def add_lora(policy: Policy, config: LoraConfig, seed: int) -> None:
    """Adapts each linear layer that is not frozen, except the head, and freezes everything else."""
    import peft

    model = policy.model
    targets = [
        name
        for name, module in model.named_modules()
        # Not every subclass: a router may be one, and return more than the product.
        if type(module).forward in (nn.Linear.forward, FastLinear.forward)
        and module.weight.requires_grad
        and module is not model.get_output_embeddings()
    ]
    alpha: Any = config.alpha or config.rank
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "lora"))
        try:
            peft.inject_adapter_in_model(
                peft.LoraConfig(r=config.rank, lora_alpha=alpha, target_modules=targets), model
            )
        except ValueError as error:
            raise UserError(
                f"model.lora.rank={config.rank} cannot adapt a {model.config.model_type} model. "
                f"Train it whole, with model.lora.rank=0. "
                f"{error if targets else 'It has no plain linear layer.'}"
            ) from error
    # peft has given them the type of the base.
    for weight in _trained(policy).values():
        weight.data = weight.data.float()


@contextmanager
def adapters_off(policy: Policy) -> Iterator[None]:
    """Inside, the policy is its base. The adapters still run, as ZeRO-3's prefetching expects."""
    from peft.tuners.lora import LoraLayer

    layers = [module for module in policy.modules() if isinstance(module, LoraLayer)]
    for layer in layers:
        layer.set_scale("default", 0)
    try:
        yield
    finally:
        for layer in layers:
            layer.set_scale("default", 1)


def adapter_weights(policy: Policy) -> dict[str, Tensor]:
    weights = _trained(policy)
    with gathered(weights.values()):
        return {name: policy.master_of(w).to("cpu", copy=True) for name, w in weights.items()}


@torch.no_grad()
def load_adapter(policy: Policy, folder: Path) -> None:
    """Before a backend has taken the policy, while the adapters are still whole."""
    stored = load_file(folder / ADAPTER_FILE)
    for name, weight in _trained(policy).items():
        weight.copy_(stored[name])


def _trained(policy: Policy) -> dict[str, nn.Parameter]:
    return {
        name: weight for name, weight in policy.model.named_parameters() if weight.requires_grad
    }
