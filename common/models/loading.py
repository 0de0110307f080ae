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
from transformers import GenerationConfig
from transformers.utils import logging

from common.config.schema import ModelConfig, PromptConfig
from common.errors import UserError
from common.importing import describe_error
from common.models.any_model import AnyModel
from common.models.codec import Codec
from common.models.devices import default_device
from common.models.family import Family
from common.models.features import FeatureCache
from common.models.general import GeneralPolicy
from common.models.layers import recompute_layers, share_prompts
from common.models.linear import use_fast_linears
from common.models.policy import Policy
from common.models.precision import place_weights
from common.models.probing import find_fault
from common.models.registry import FAMILIES as FAMILIES
from common.models.registry import users_family
from common.models.tiny import save_tiny
from common.models.vision import vision_weights
from common.models.weights import stored_buffers
from common.parallel.world import ALONE, World


@contextmanager
def model_source(name: str, seed: int) -> Iterator[str]:
    """Something that `from_pretrained` takes. `tiny` thus loads the way its own final/ will."""
    if name != "tiny":
        yield str(Path(name).expanduser()) if name.startswith("~") else name
        return
    with tempfile.TemporaryDirectory(prefix="faithful-rl-tiny-") as folder:
        save_tiny(Path(folder), seed)
        yield folder


def family_of(source: str, config: ModelConfig | None = None) -> type[Family]:
    """`AnyModel`, unless the user names a family or the model's type has one."""
    if config and config.family:
        return users_family(config.family)
    settings = Family.read_config(source, bool(config and config.trust_remote_code))
    # Remote code may use a type's name for quite another architecture.
    is_builtin = type(settings).__module__.startswith("transformers.")
    return (is_builtin and FAMILIES.get(settings.model_type)) or AnyModel.for_config(settings)


def load_codec(source: str, config: ModelConfig, wording: PromptConfig) -> Codec:
    with naming_the_model(source):
        family_class = family_of(source, config)
        processor = family_class.processor_class.from_pretrained(
            source, trust_remote_code=config.trust_remote_code
        )
    if not processor.chat_template:
        raise UserError(
            f"model.name={source} has no chat template. Use an instruction-tuned model."
        )
    if config.path == "shared" and issubclass(family_class, AnyModel):
        raise UserError(
            f"model.path=shared cannot run {source}: only the types {', '.join(FAMILIES)} have "
            "that path. Use model.path=auto, or name a family of your own with model.family."
        )
    with _trying_the_processor(source, config):
        family = family_class(processor, config.max_pixels)
    stop_ids = {family.tokenizer.eos_token_id}
    # The file is optional. Its stop tokens are the one thing that we take from it.
    with suppress(OSError):
        listed = GenerationConfig.from_pretrained(source).eos_token_id
        stop_ids.update(listed if isinstance(listed, list) else [listed])
    codec = Codec(family, wording, frozenset(stop_ids - {None}))
    with _trying_the_processor(source, config):
        # With no family, this puts sample images through the template and the processor.
        family.vision_token_ids()
    if config.path == "general" or isinstance(family, AnyModel):
        codec.path = "general"
    return codec


def settle_path(source: str, codec: Codec, config: ModelConfig, world: World = ALONE) -> str:
    """Sets `codec.path`, alike on all workers. Returns a sentence that says which, and why."""
    if config.path == "general":
        return "The model takes the general path, as model.path says."
    if isinstance(codec.family, AnyModel):
        return "The model takes the general path, since its type has no shared one."
    fault = world.on_main(lambda: find_fault(_read_model(source, codec, config), codec))
    if fault and config.path == "shared":
        raise UserError(f"model.path=shared cannot run {source}: {fault}. Use model.path=auto.")
    codec.path = "general" if fault else "shared"
    if fault:
        return f"The model takes the general path, since {fault}."
    return "The model takes the shared path, which agreed with the general one on the probe."


def load_policy(source: str, codec: Codec, config: ModelConfig, trains: bool = True) -> Policy:
    """The weights that will be trained are float32, and the others `config.dtype`."""
    policy = open_policy(source, codec, config)
    is_trained = trains and not config.lora.rank
    place_weights(policy, default_device(), torch.float32 if is_trained else policy.compute_dtype)
    return policy


def open_policy(source: str, codec: Codec, config: ModelConfig) -> Policy:
    """Its weights are still the files' own pages, which a machine's workers share."""
    if codec.path == "auto":
        settle_path(source, codec, config)
    return _as_policy(_read_model(source, codec, config), codec, config)


def _read_model(source: str, codec: Codec, config: ModelConfig) -> Any:
    """As transformers runs it."""
    family = codec.family
    stays_here = default_device().type == "cpu" and config.dtype == "float32"
    with naming_the_model(source):
        settings = family.load_config(source, config.trust_remote_code)
        # "auto" then means the type that the files hold, whatever their config says.
        settings.dtype = None
        return family.model_class.from_pretrained(
            source,
            config=settings,
            dtype=torch.float32 if stays_here else "auto",
            # From 5.25 on, transformers would otherwise fetch kernels from the hub and run them.
            use_kernels=False,
            trust_remote_code=config.trust_remote_code,
        )


def blank_policy(like: Policy, config: ModelConfig) -> Policy:
    """The same architecture, neither sharded nor adapted, for weights that come later."""
    return empty_policy(like.model.config, like.codec, config, like.device)


def empty_policy(settings: Any, codec: Codec, config: ModelConfig, device: torch.device) -> Policy:
    """From transformers' config alone, with all its weights in `config.dtype`."""
    with device:
        model = codec.family.model_class.from_config(
            copy.deepcopy(settings),
            # The settings may be those of a model that has our attention already.
            attn_implementation=None,
            dtype=config.dtype,
            trust_remote_code=config.trust_remote_code,
        )
    return _as_policy(model, codec, config)


def _as_policy(model: Any, codec: Codec, config: ModelConfig) -> Policy:
    # A saved model should decode as it was trained, without a top-k or penalty that we never used.
    model.generation_config = GenerationConfig(
        eos_token_id=sorted(codec.stop_ids), pad_token_id=codec.tokenizer.pad_token_id
    )
    for weight in vision_weights(model):
        weight.requires_grad_(not config.freeze_vision)
    # Dropout stays off: it would part the trainer's log-probs from the sampler's.
    model.eval()
    if config.gradient_checkpointing:
        recompute_layers(model)
    use_fast_linears(model)
    is_fused = config.fused_kernels
    if is_fused is None:
        is_fused = torch.cuda.is_available() or model.device.type == "meta"
    kind: type[Policy] = GeneralPolicy
    if codec.path != "general":
        kind = Policy
        share_prompts(model, codec.family, is_fused)
    policy = kind(model, codec, config.dtype, FeatureCache() if config.freeze_vision else None)
    policy.head.is_fused = is_fused
    policy.head.chunk_tokens = config.head_chunk_tokens or policy.head.chunk_tokens
    return policy


def save_policy(policy: Policy, weights: dict[str, Tensor], folder: Path) -> None:
    dtype = next(iter(weights.values())).dtype
    weights = weights | {name: b.cpu() for name, b in stored_buffers(policy.model).items()}
    # A file is copied in memory as it is written, and the workers share out the files to hash.
    policy.model.save_pretrained(folder, state_dict=weights, max_shard_size="5GB")
    # That has written the type which the model computes in, and `from_pretrained` would cast to it.
    _save_settings(policy, dtype, folder)


def save_without_weights(policy: Policy, folder: Path) -> None:
    _save_settings(policy, policy.compute_dtype, folder)


def _save_settings(policy: Policy, dtype: torch.dtype, folder: Path) -> None:
    config = copy.deepcopy(policy.model.config)
    for part in config, *(getattr(config, name) for name in config.sub_configs):
        if part is not None:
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
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        if "trust_remote_code=True" in str(error):
            raise UserError(
                f"The model {source} comes with code of its own, which runs only if you allow it. "
                "Read that code, and then add model.trust_remote_code=true."
            ) from error
        raise UserError(
            f"The model {source} cannot be loaded. Check model.name. {error}"
        ) from error


@contextmanager
def _trying_the_processor(source: str, config: ModelConfig) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Its files, its template and a user's family may raise anything.
        suspect = f"model.family={config.family}" if config.family else "model.name"
        raise UserError(
            f"The processor of {source} cannot be used. Check {suspect}. {describe_error(error)}"
        ) from error
