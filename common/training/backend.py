"""Where the gradients are summed and the weights are changed."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from common.config.schema import TrainConfig
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.precision import split_masters, trained_weights
from common.models.prompt import Decoding

Forward = Callable[[Sequence[Tree], Decoding], Tensor]
"""A policy, or a DeepSpeed engine around one."""


class Backend(Protocol):
    policy: Policy
    forward: Forward
    optimizer: torch.optim.Adam
    masters: Sequence[Tensor]
    """The float32 tensors that this worker's optimizer updates."""

    def backward(self, loss: Tensor) -> None:
        """Adds this loss's gradient to the update's, which is a plain sum over all workers."""

    def step(self, rate: float) -> float:
        """Applies the update if its gradient is finite. Returns the norm before clipping."""


class SingleBackend:
    def __init__(
        self, policy: Policy, max_grad_norm: float, train: TrainConfig | None = None
    ) -> None:
        self.policy = policy
        self.forward: Forward = policy
        masters = split_masters(policy)
        self.masters: Sequence[Tensor] = list(masters.values())
        self.optimizer = _adam(self.masters, train)
        self._apart = {weight: master for weight, master in masters.items() if master is not weight}
        for weight, master in self._apart.items():
            weight.register_post_accumulate_grad_hook(partial(_hand_over_gradient, master))
        self._max_grad_norm = max_grad_norm

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, rate: float) -> float:
        # Adam passes over a weight with no gradient but moves one whose gradient is 0. Skipping
        # sequences that add nothing must not change the result, so every weight has one.
        for weight in self.masters:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        norm = torch.nn.utils.clip_grad_norm_(self.masters, self._max_grad_norm).item()
        if math.isfinite(norm):
            self.optimizer.param_groups[0]["lr"] = rate
            self.optimizer.step()
            for weight, master in self._apart.items():
                weight.data.copy_(master)
        # Freed, so that the next gradient grows only as the activations shrink.
        self.optimizer.zero_grad()
        return norm


def _hand_over_gradient(master: Tensor, weight: Tensor) -> None:
    """Micro-batches are summed in float32, since a bfloat16 sum loses the later ones."""
    gradient, weight.grad = weight.grad, None
    assert gradient is not None
    master.grad = gradient.float() if master.grad is None else master.grad.add_(gradient)


def build_adam(policy: Policy, train: TrainConfig | None = None) -> torch.optim.Adam:
    return _adam(trained_weights(policy), train)


def _adam(weights: Sequence[Tensor], train: TrainConfig | None) -> torch.optim.Adam:
    """Without `train`, as in the warm start, it has the default betas and no decay."""
    settings = train or TrainConfig
    first, second = settings.betas
    kind = torch.optim.AdamW if settings.weight_decay else torch.optim.Adam
    return kind(weights, betas=(first, second), weight_decay=settings.weight_decay, fused=True)


def optimizer_state(backend: Backend) -> dict[str, Tensor]:
    return {
        f"{number}.{name}": value
        for number, master in enumerate(backend.masters)
        for name, value in backend.optimizer.state.get(master, {}).items()
    }


def restore_optimizer(backend: Backend, state: dict[str, Tensor]) -> None:
    for key, value in state.items():
        number, _, name = key.partition(".")
        master = backend.masters[int(number)]
        # The fused kernel does not check, and would read beyond a tensor of another size.
        if name != "step" and value.shape != master.shape:
            raise ValueError(f"the optimizer's {key} does not fit its weights")
        backend.optimizer.state[master][name] = value.to(master.device, copy=True)
