"""Models from the hub or a folder, and back into a folder."""

import copy
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig, GenerationConfig
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.utils import logging

from common.config.schema import ModelConfig, PromptConfig
from common.errors import UserError
from common.models.codec import Codec
from common.models.devices import default_device
from common.models.family import Family
from common.models.features import FeatureCache
from common.models.fusing import fuse_layers
from common.models.idefics3 import Idefics3
from common.models.internvl import InternVL
from common.models.linear import use_fast_linears
from common.models.policy import Policy
from common.models.precision import place_weights
from common.models.qwen2_5_vl import Qwen25VL
from common.models.text_only import TextOnly
from common.models.tiny import save_tiny

FAMILIES: dict[str, type[Family]] = {
    "idefics3": Idefics3,
    "internvl": InternVL,
    "qwen2_5_vl": Qwen25VL,
    "llama": TextOnly,
    "qwen2": TextOnly,
}


@contextmanager
def model_source(name: str, seed: int) -> Iterator[str]:
    """Something that `from_pretrained` takes. `tiny` thus loads the way its own final/ will."""
    if name != "tiny":
        yield str(Path(name).expanduser()) if name.startswith("~") else name
        return
    with tempfile.TemporaryDirectory(prefix="faithful-rl-tiny-") as folder:
        save_tiny(Path(folder), seed)
        yield folder


def family_of(source: str) -> type[Family]:
    model_type = AutoConfig.from_pretrained(source).model_type
    if model_type not in FAMILIES:
        raise UserError(
            f"model.name={source} is a {model_type} model. "
            f"The supported types are {', '.join(FAMILIES)}."
        )
    return FAMILIES[model_type]


def load_codec(source: str, config: ModelConfig, wording: PromptConfig) -> Codec:
    with naming_the_model(source):
        family_class = family_of(source)
        processor = family_class.processor_class.from_pretrained(source)
    if not processor.chat_template:
        raise UserError(
            f"model.name={source} has no chat template. Use an instruction-tuned model."
        )
    family = family_class(processor, config.max_pixels)
    stop_ids = {family.tokenizer.eos_token_id}
    # The file is optional. Its stop tokens are the one thing that we take from it.
    with suppress(OSError):
        listed = GenerationConfig.from_pretrained(source).eos_token_id
        stop_ids.update(listed if isinstance(listed, list) else [listed])
    return Codec(family, wording, frozenset(stop_ids - {None}))


def load_policy(source: str, codec: Codec, config: ModelConfig, trains: bool = True) -> Policy:
    """The weights that will be trained are float32, and the others `config.dtype`."""
    policy = open_policy(source, codec, config)
    is_trained = trains and not config.lora.rank
    place_weights(policy, default_device(), torch.float32 if is_trained else policy.compute_dtype)
    return policy


def open_policy(source: str, codec: Codec, config: ModelConfig) -> Policy:
    """Its weights are still the files' own pages, which a machine's workers share."""
    family = codec.family
    stays_here = default_device().type == "cpu" and config.dtype == "float32"
    with naming_the_model(source):
        settings = family.load_config(source)
        # "auto" then means the type that the files hold, whatever their config says.
        settings.dtype = None
        model = family.model_class.from_pretrained(
            source,
            config=settings,
            dtype=torch.float32 if stays_here else "auto",
            attn_implementation=family.attention,
        )
    return _as_policy(model, codec, config)


def blank_policy(like: Policy, config: ModelConfig) -> Policy:
    """The same architecture, neither sharded nor adapted, for weights that come later."""
    return empty_policy(like.model.config, like.codec, config, like.device)


def empty_policy(settings: Any, codec: Codec, config: ModelConfig, device: torch.device) -> Policy:
    """From transformers' config alone, with all its weights in `config.dtype`."""
    family = codec.family
    with device:
        model = family.model_class.from_config(
            copy.deepcopy(settings), attn_implementation=family.attention, dtype=config.dtype
        )
    return _as_policy(model, codec, config)


def _as_policy(model: Any, codec: Codec, config: ModelConfig) -> Policy:
    # A saved model should decode as it was trained, without a top-k or penalty that we never used.
    model.generation_config = GenerationConfig(
        eos_token_id=sorted(codec.stop_ids), pad_token_id=codec.tokenizer.pad_token_id
    )
    for module in codec.family.vision_modules(model):
        module.requires_grad_(not config.freeze_vision)
    if config.gradient_checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        # Only reentrant checkpointing needs the hooks that this added, and they would record a
        # frozen tower's graph.
        model.disable_input_require_grads()
    use_fast_linears(model)
    is_fused = config.fused_kernels
    if is_fused is None:
        is_fused = torch.cuda.is_available() or model.device.type == "meta"
    if is_fused:
        fuse_layers(model)
    codec.family.speed_up(model, is_fused)
    # Checkpointing works in training mode only. Dropout stays off: it would part the trainer's
    # log-probs from the sampler's.
    for module in model.modules():
        module.training = isinstance(module, GradientCheckpointingLayer)
    policy = Policy(model, codec, config.dtype, FeatureCache() if config.freeze_vision else None)
    policy.head.is_fused = is_fused
    policy.head.chunk_tokens = config.head_chunk_tokens or policy.head.chunk_tokens
    return policy


def save_policy(policy: Policy, weights: dict[str, Tensor], folder: Path) -> None:
    dtype = next(iter(weights.values())).dtype
    # A file is copied in memory as it is written, and the workers share out the files to hash.
    policy.model.save_pretrained(folder, state_dict=weights, max_shard_size="5GB")
    # That has written the type which the model computes in, and `from_pretrained` would cast to it.
    _save_settings(policy, dtype, folder)


def save_without_weights(policy: Policy, folder: Path) -> None:
    _save_settings(policy, policy.compute_dtype, folder)


def _save_settings(policy: Policy, dtype: torch.dtype, folder: Path) -> None:
    config = copy.deepcopy(policy.model.config)
    for part in config, *(getattr(config, name) for name in config.sub_configs):
        part.dtype = dtype
    config.architectures = [type(policy.model).__name__]
    config.save_pretrained(folder)
    policy.codec.family.processor.save_pretrained(folder)


def quieten_libraries() -> None:
    # Any save imports DeepSpeed where it is installed, which warns if it has to guess the device.
    os.environ.setdefault("DS_ACCELERATOR", "cuda" if torch.cuda.is_available() else "cpu")
    # transformers draws a bar for every load and save, across our own.
    logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))


@contextmanager
def naming_the_model(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"The model {source} cannot be loaded. Check model.name. {error}"
        ) from error
