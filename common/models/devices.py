"""Where a model runs.

Whatever is not a CPU takes a GPU's path. That includes torch's `meta` device, whose tensors have
sizes and no values, and on which a run is planned.
"""

import torch
from torch import Tensor


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would make the host wait until the GPU has run out of work."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
