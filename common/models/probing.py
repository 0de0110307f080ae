"""The probe: the shared path must give the general path's log-probs before it may run a model."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from common.config.schema import ModelPath
from common.data.question import Question
from common.importing import describe_error
from common.memory.shortage import as_shortage
from common.models.codec import Codec
from common.models.devices import default_device
from common.models.general import GeneralPolicy
from common.models.layers import share_prompts
from common.models.packing import Tree
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.models.qwen3_5 import plain_delta_rules

# The probe is in float32, where rounding stays below a tenth of this.
TOLERANCE = 1e-3
IMAGE_SIZES = (168, 84), (84, 112)
RESPONSES = (
    "The first picture is wider than the second, by 84 pixels.",
    "I count 3.",
    "It is B, since",
)
# A published window is far longer than the probe, which would then never reach its edge.
WINDOW = 8


def find_fault(model: Any, codec: Codec) -> str | None:
    """Why the shared path cannot run this model, if it cannot. It leaves the model unusable."""
    text = model.config.get_text_config()
    for part in text, *model.get_decoder().modules():
        if getattr(part, "sliding_window", None):
            part.sliding_window = WINDOW
    with torch.no_grad(), _in_float32(model), torch.compiler.set_stance("force_eager"):
        ids, expected = _measure(GeneralPolicy, model, _on_path(codec, "general"))
        try:
            share_prompts(model, codec.family, fused=True)
            own_ids, found = _measure(Policy, model, _on_path(codec, "shared"))
        except Exception as error:  # Whatever has changed in transformers, the general path works.
            if as_shortage(error):
                raise
            return f"the shared one failed on the probe with {describe_error(error).rstrip('.')}"
    if own_ids != ids:
        return "the shared one gives the probe's images other tokens than the processor does"
    # Written so that a NaN is a fault too.
    if not (gap := (found - expected).abs().mean(-1).max().item()) <= TOLERANCE:
        return f"the shared one's log-probs are off by {gap:.2g} on the probe"
    return None


def _on_path(codec: Codec, path: ModelPath) -> Codec:
    other = copy.copy(codec)
    other.path = path
    return other


def _measure(kind: type[Policy], model: Any, codec: Codec) -> tuple[object, Tensor]:
    """Only one response has the images, since the general path encodes them for each."""
    draws = np.random.default_rng(0)
    images = tuple(
        Image.fromarray(draws.integers(0, 256, (height // 14, width // 14, 3), np.uint8)).resize(
            (width, height)
        )
        for width, height in IMAGE_SIZES
    )
    seeing, blind = (codec.prompt(Question("", "What is it?", (), None, i)) for i in (images, ()))
    first, *others = map(codec.encode, RESPONSES)
    policy = kind(model, codec, "float32", None)
    policy.head.to(default_device())
    hidden_NW, offset_N = policy.response_states([Tree(blind, others), Tree(seeing, [first])])
    # Of every token, and not just those that were written.
    logprobs_NV = policy.head.distribution(hidden_NW, offset_N, Decoding(len(first)))
    return seeing.ids, logprobs_NV.nan_to_num(torch.nan, neginf=0.0)


@contextmanager
def _in_float32(model: nn.Module) -> Iterator[None]:
    """A layer is on the device only while it runs, so that a model of any size fits there."""
    device, stored = default_device(), {weight: weight.data for weight in model.parameters()}

    def fetch(layer: nn.Module, *_: object) -> None:
        for weight in layer.parameters():
            weight.data = stored[weight].to(device).float()

    def drop(layer: nn.Module, *_: object) -> None:
        for weight in layer.parameters():
            weight.data = torch.empty(0, device=device)

    layers = [one for one in model.modules() if isinstance(one, GradientCheckpointingLayer)]
    in_layers = {weight for layer in layers for weight in layer.parameters()}
    for weight in stored.keys() - in_layers:
        weight.data = stored[weight].to(device).float()
    for buffer in model.buffers():
        buffer.data = buffer.to(device)
    for layer in layers:
        drop(layer)
        layer.register_forward_pre_hook(fetch)
        layer.register_forward_hook(drop)
    # Some containers make TF32 the default, whose rounding is about the tolerance.
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), plain_delta_rules():
            yield
    finally:
        torch.set_float32_matmul_precision(precision)
        # The hooks hold the model in a cycle, which would keep its memory until a collection.
        drop(model)
        stored.clear()
