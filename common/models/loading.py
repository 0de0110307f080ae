"""Models from the hub or a folder, and back into a folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, GenerationConfig
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.utils import logging

from common.config.schema import ModelConfig
from common.errors import UserError
from common.models.attention import ATTENTION_NAME
from common.models.codec import Codec
from common.models.family import Family
from common.models.features import FeatureCache
from common.models.idefics3 import Idefics3
from common.models.policy import Policy
from common.models.qwen2_5_vl import Qwen25VL
from common.models.tiny import save_tiny

FAMILIES: dict[str, type[Family]] = {"idefics3": Idefics3, "qwen2_5_vl": Qwen25VL}


@contextmanager
def model_source(name: str, seed: int) -> Iterator[str]:
    """Something that `from_pretrained` takes. `tiny` thus loads the way its own final/ will."""
    if name != "tiny":
        yield str(Path(name).expanduser()) if name.startswith("~") else name
        return
    with tempfile.TemporaryDirectory(prefix="faithful-rl-tiny-") as folder:
        save_tiny(Path(folder), seed)
        yield folder


def load_codec(source: str, config: ModelConfig, instruction: str) -> Codec:
    with _naming_the_model(source):
        model_type = AutoConfig.from_pretrained(source).model_type
        if model_type not in FAMILIES:
            raise UserError(
                f"model.name={source} is a {model_type} model. "
                f"The supported types are {', '.join(FAMILIES)}."
            )
        processor = AutoProcessor.from_pretrained(source)
    stop_ids = {processor.tokenizer.eos_token_id}
    # The file is optional. Its stop tokens are the one thing that we take from it.
    with suppress(OSError):
        listed = GenerationConfig.from_pretrained(source).eos_token_id
        stop_ids.update(listed if isinstance(listed, list) else [listed])
    family = FAMILIES[model_type](processor, config.max_pixels)
    return Codec(family, instruction, frozenset(stop_ids - {None}))


def load_policy(source: str, codec: Codec, config: ModelConfig) -> Policy:
    """The weights are float32 at any `dtype`: small updates to bfloat16 ones round to nothing."""
    with _naming_the_model(source):
        model = AutoModelForImageTextToText.from_pretrained(
            source, dtype=torch.float32, attn_implementation={"text_config": ATTENTION_NAME}
        )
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
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    # Checkpointing works in training mode only. Dropout stays off: it would part the trainer's
    # log-probs from the sampler's.
    for module in model.modules():
        module.training = isinstance(module, GradientCheckpointingLayer)
    return Policy(model, codec, config.dtype, FeatureCache() if config.freeze_vision else None)


def save_policy(policy: Policy, folder: Path) -> None:
    policy.model.save_pretrained(folder)
    policy.codec.family.processor.save_pretrained(folder)


def silence_progress_bars() -> None:
    """transformers draws one for every load and save, across our own."""
    logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))


@contextmanager
def _naming_the_model(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"The model {source} cannot be loaded. Check model.name. {error}"
        ) from error
