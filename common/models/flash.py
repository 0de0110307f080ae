"""Flash attention over sequences of any lengths, in one call and with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn

from common.models.devices import to_device

CAUSAL = (-1, 0)


@dataclass(frozen=True)
class Segments:
    """Sequences that lie end to end in one row."""

    bounds: Tensor
    longest: int

    @staticmethod
    def of(lengths: Sequence[int], device: torch.device) -> "Segments":
        bounds = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32)
        return Segments(to_device(bounds, device), max(lengths))


@cache
def has_flash(device: torch.device, dtype: torch.dtype) -> bool:
    if device.type == "cpu" or dtype != torch.bfloat16:
        return False
    return device.type == "meta" or (
        torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
    )


def flash_attention(
    qkv_LHD: Sequence[Tensor],
    queries: Segments,
    keys: Segments,
    causal: bool,
    scale: float,
    window: int | None = None,
) -> Tensor:
    """Where a segment has more keys than queries, its queries are the last of them.

    `window` bounds how far back a query sees, itself included.
    """
    # A reach that holds everything, since with none torch picks cuDNN, which makes a plan for
    # each new shape.
    back, ahead = CAUSAL if causal else (keys.longest, keys.longest)
    q_LHD, k_LHD, v_LHD = qkv_LHD
    attended = varlen_attn(
        q_LHD,
        k_LHD,
        v_LHD,
        queries.bounds,
        keys.bounds,
        queries.longest,
        keys.longest,
        scale=scale,
        window_size=(window - 1 if window else back, ahead),
        enable_gqa=True,
    )
    assert isinstance(attended, Tensor)
    return attended
