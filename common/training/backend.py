"""Where the gradients are summed and the weights are changed."""

import math
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from common.models.policy import Policy

ADAM_BETAS = (0.9, 0.95)


class Backend(Protocol):
    policy: Policy

    def backward(self, loss: Tensor) -> None:
        """Add this loss's gradient, unscaled, to the update's."""

    def step(self, rate: float) -> float:
        """Apply the update unless its gradient is not finite. Returns the norm before clipping."""

    def save_optimizer(self, folder: Path) -> None: ...

    def load_optimizer(self, folder: Path) -> None: ...


class SingleBackend:
    def __init__(self, policy: Policy, max_grad_norm: float) -> None:
        self.policy = policy
        self._max_grad_norm = max_grad_norm
        self._weights = [weight for weight in policy.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.Adam(self._weights, betas=ADAM_BETAS, fused=True)
        # Adam passes over a weight with no gradient but moves one whose gradient is 0. Skipping
        # sequences that add nothing must not change the result, so every weight has one.
        for weight in self._weights:
            weight.grad = torch.zeros_like(weight)

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, rate: float) -> float:
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self._max_grad_norm).item()
        if math.isfinite(norm):
            self._optimizer.param_groups[0]["lr"] = rate
            self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=False)
        return norm

    def save_optimizer(self, folder: Path) -> None:
        with (folder / "optimizer.pt").open("wb") as file:
            torch.save(self._optimizer.state_dict(), file)

    def load_optimizer(self, folder: Path) -> None:
        state = torch.load(folder / "optimizer.pt", map_location="cpu", weights_only=True)
        self._optimizer.load_state_dict(state)
