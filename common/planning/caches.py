"""What a sampler's cache holds for a token, and for a sequence whatever its length."""

import copy
from dataclasses import dataclass

import torch

from common.config.schema import ModelConfig
from common.models.general import GeneralPolicy
from common.models.general_decoder import GeneralDecoder
from common.models.loading import empty_policy
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.prompt import Prompt
from common.planning.meter import META, metered

WITH_KEYS = {"full_attention", "sliding_attention", "chunked_attention"}
LENGTHS = 8, 16


@dataclass(frozen=True)
class CacheBytes:
    token: float
    sequence: float = 0.0
    """The states of recurrent layers and convolutions."""


def cache_bytes(policy: Policy, config: ModelConfig) -> CacheBytes:
    """For a hybrid, it is what transformers' own cache holds."""
    text = policy.model.config.get_text_config()
    if set(getattr(text, "layer_types", None) or ()) <= WITH_KEYS:
        return CacheBytes(policy.cache_bytes_per_token())
    codec = copy.copy(policy.codec)
    codec.path = "general"
    general = empty_policy(policy.model.config, codec, config, META)
    assert isinstance(general, GeneralPolicy)
    short, long = (_held(general, length) for length in LENGTHS)
    token = (long - short) / (LENGTHS[1] - LENGTHS[0])
    return CacheBytes(token, short - token * LENGTHS[0])


@torch.no_grad()
def _held(policy: GeneralPolicy, tokens: int) -> int:
    with metered(keeps_values=True) as reading:
        decoder = GeneralDecoder(policy, [Tree(Prompt("", (0,) * tokens, ()), [()])], True)
    return reading.live_bytes - decoder.hidden_RW.nbytes
