"""A CPU kernel for torch's variable-length attention, so that a GPU's path can run without one.

It follows the flash kernel's documented rules. tests/gpu holds the real kernel to the same results.
"""

from contextlib import contextmanager
from itertools import pairwise

import pytest
import torch

from common.models import flash


def varlen_attn(query, key, value, cu_q, cu_k, max_q, max_k, *, scale, window_size, enable_gqa):
    assert cu_q.dtype == cu_k.dtype == torch.int32 and enable_gqa
    assert (cu_q[-1], cu_k[-1]) == (len(query), len(key))
    assert (max_q, max_k) == (cu_q.diff().max(), cu_k.diff().max())
    left, right = (max_k if side < 0 else side for side in window_size)
    attended = []
    for asking, seen in zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True):
        q, k, v = query[slice(*asking)], key[slice(*seen)], value[slice(*seen)]
        ahead = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]
        attended.append(
            torch.nn.functional.scaled_dot_product_attention(
                *(one.transpose(0, 1) for one in (q, k, v)),
                (-left <= ahead) & (ahead <= right),
                scale=scale,
                enable_gqa=True,
            ).transpose(0, 1)
        )
    return torch.cat(attended)


@contextmanager
def flash_on_cpu():
    """Yields the number of queries in each call."""
    calls = []

    def counted(query, *arguments, **settings):
        calls.append(len(query))
        return varlen_attn(query, *arguments, **settings)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flash, "has_flash", lambda device, dtype: True)
        patch.setattr(flash, "varlen_attn", counted)
        yield calls
