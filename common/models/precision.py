"""The types that weights are held in.

A pass computes with weights in `model.dtype`. A trained weight also has a float32 master, since
small updates to a bfloat16 number round to nothing.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from common.models.policy import Policy


def place_weights(
    policy: Policy,
    device: torch.device,
    trained_dtype: torch.dtype,
    placed: Callable[[nn.Parameter], object] = lambda weight: None,
) -> None:
    """One weight at a time, so that the host never holds a cast copy of the model."""
    for buffer in policy.buffers():
        buffer.data = buffer.to(device)
    for weight in policy.parameters():
        dtype = trained_dtype if weight.requires_grad else policy.compute_dtype
        weight.data = weight.data.to(device).to(dtype)
        placed(weight)


def split_masters(policy: Policy) -> dict[nn.Parameter, Tensor]:
    """Leaves each trained weight in `model.dtype`, and gives its master, which may be itself."""
    masters: dict[nn.Parameter, Tensor] = {}
    for weight in trained_weights(policy):
        if policy.compute_dtype == torch.float32:
            masters[weight] = weight
        else:
            masters[weight] = policy.master_of(weight).to(weight.device, torch.float32)
            weight.data = weight.data.to(policy.compute_dtype)
    policy.master_of = lambda weight: masters.get(weight, weight).data
    return masters


def trained_weights(policy: Policy) -> list[nn.Parameter]:
    return [weight for weight in policy.parameters() if weight.requires_grad]
