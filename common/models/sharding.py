"""Loading and reading weights that ZeRO-3 spreads over the workers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def sharded_loading(deepspeed_config: Mapping[str, object]) -> Iterator[None]:
    """Inside, `from_pretrained` shards each layer as it builds it."""
    from transformers.integrations import deepspeed

    # transformers holds this by a weak reference.
    settings = deepspeed.HfDeepSpeedConfig(dict(deepspeed_config))
    try:
        yield
    finally:
        del settings
        deepspeed.unset_hf_deepspeed_config()


@contextmanager
def gathered(weights: Iterable[nn.Parameter]) -> Iterator[None]:
    """Inside, these weights are whole, for reading. Every worker must enter."""
    sharded = [weight for weight in weights if hasattr(weight, "ds_id")]
    if not sharded:
        yield
        return
    from deepspeed import zero

    with zero.GatheredParameters(sharded):
        yield


@contextmanager
def unpatched_linear() -> Iterator[None]:
    """ZeRO-3 gives the whole process a `linear` whose casts of the weights autocast cannot keep."""
    patched, nn.functional.linear = nn.functional.linear, torch._C._nn.linear
    try:
        yield
    finally:
        nn.functional.linear = patched
