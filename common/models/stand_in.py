"""A model's sizes and a processor for it, from its config.json alone where that is enough.

Such a processor gives images their real number of tokens. Its words are `tiny`'s.
"""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.integrations import hub_kernels

from common.config.schema import ModelConfig, PromptConfig
from common.models.any_model import AnyModel
from common.models.codec import Codec
from common.models.family import Family
from common.models.loading import FAMILIES, family_of, load_codec, model_source, naming_the_model
from common.models.pixels import Pixels
from common.models.prompt import Prompt
from common.models.published import published_config
from common.models.tiny import build_tokenizer

QWEN_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"


class _CountingCodec(Codec):
    def __init__(self, family: Family, stop_ids: frozenset[int], dtype: str) -> None:
        super().__init__(family, PromptConfig(""), stop_ids)
        self._dtype = getattr(torch, dtype)
        self._inputs: dict[object, Pixels] = {}

    def model_inputs(self, prompt: Prompt) -> Pixels:
        """Once for each prompt, and with pixels that have no values: a batch has gigabytes."""
        if prompt.ids not in self._inputs:
            self._inputs[prompt.ids] = {
                name: values.to("meta", self._dtype) if name.startswith("pixel_values") else values
                for name, values in super().model_inputs(prompt).items()
            }
        return self._inputs[prompt.ids]


def read_architecture(name: str, config: ModelConfig | None = None) -> Any:
    """transformers' config."""
    if published := published_config(name):
        return published
    with model_source(name, seed=0) as source, naming_the_model(source):
        return family_of(source, config).read_config(
            source, bool(config and config.trust_remote_code)
        )


def stand_in(architecture: Any, config: ModelConfig) -> tuple[Any, Codec]:
    """A codec, and the architecture with that codec's token ids.

    Its path is `config.path`. With auto, a family is taken to pass the probe.
    """
    architecture = copy.deepcopy(architecture)
    if family := _stand_in_family(architecture, config):
        stop_ids = frozenset([family.tokenizer.eos_token_id])
    else:
        with model_source(config.name, seed=0) as source:
            real = load_codec(source, config, PromptConfig(""))
        family, stop_ids = real.family, real.stop_ids
    codec = _CountingCodec(family, stop_ids, config.dtype)
    codec.path = "general" if config.path == "general" or isinstance(family, AnyModel) else "shared"
    return architecture, codec


def reference_kernels() -> AbstractContextManager[object]:
    """Inside, transformers leaves out other packages' kernels, as it does for torch.export.

    Those of flash-linear-attention would be launched on a GPU with the null pointers of `meta`.
    """
    return mock.patch.object(hub_kernels, "is_torchdynamo_exporting", lambda: True, create=True)


def _stand_in_family(architecture: Any, config: ModelConfig) -> Family | None:
    """None where only the model's own processor will do."""
    if config.family or not type(architecture).__module__.startswith("transformers."):
        return None
    kind = FAMILIES.get(architecture.model_type) or AnyModel.for_config(architecture)
    if config.path == "shared" and issubclass(kind, AnyModel):
        return None  # Loading refuses that.
    if kind.processor_class is transformers.AutoTokenizer:
        return kind(build_tokenizer(), config.max_pixels)
    build = _PROCESSORS.get(architecture.model_type)
    return kind(build(architecture), config.max_pixels) if build else None


def _qwen(processor: str, videos: str) -> Callable[[Any], Any]:
    def build(architecture: Any) -> Any:
        tokenizer, vision = build_tokenizer(), architecture.vision_config
        for name, token in {
            "image_token_id": "<|image_pad|>",
            "video_token_id": "<|video_pad|>",
            "vision_start_token_id": "<|vision_start|>",
            "vision_end_token_id": "<|vision_end|>",
        }.items():
            setattr(architecture, name, tokenizer.convert_tokens_to_ids(token))
        return getattr(transformers, processor)(
            transformers.Qwen2VLImageProcessor(
                patch_size=vision.patch_size,
                temporal_patch_size=vision.temporal_patch_size,
                merge_size=vision.spatial_merge_size,
            ),
            tokenizer,
            getattr(transformers, videos)(),
            chat_template=_template(QWEN_IMAGE),
        )

    return build


def _internvl(architecture: Any) -> Any:
    size = dict(zip(("height", "width"), architecture.vision_config.image_size, strict=True))
    tokenizer = _marked("start_image", "end_image", "context_image", "video")
    architecture.image_token_id = tokenizer.context_image_token_id
    return transformers.InternVLProcessor(
        transformers.GotOcr2ImageProcessor(size=size),
        tokenizer,
        transformers.InternVLVideoProcessor(size=size),
        image_seq_length=architecture.image_seq_length,
        chat_template=_template(tokenizer.context_image_token),
    )


def _idefics3(architecture: Any) -> Any:
    tokenizer, vision = build_tokenizer(), architecture.vision_config
    tokenizer.add_tokens(["<fake_token_around_image>", "<global-img>", "<image>"])
    architecture.image_token_id = tokenizer.convert_tokens_to_ids("<image>")
    size = {"longest_edge": vision.image_size}
    settings = {
        "image_seq_len": (vision.image_size // vision.patch_size // architecture.scale_factor) ** 2,
        "chat_template": _template("<image>"),
    }
    if architecture.model_type == "idefics3":
        images = transformers.Idefics3ImageProcessor(max_image_size=size)
        return transformers.Idefics3Processor(images, tokenizer, **settings)
    return transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(max_image_size=size),
        tokenizer,
        transformers.SmolVLMVideoProcessor(),
        **settings,
    )


def _gemma3(architecture: Any) -> Any:
    side, tokenizer = architecture.vision_config.image_size, _marked("boi", "eoi", "image")
    for mark in "boi", "eoi", "image":
        setattr(architecture, f"{mark}_token_index", getattr(tokenizer, f"{mark}_token_id"))
    return transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": side, "width": side}),
        tokenizer,
        chat_template=_template(tokenizer.boi_token),
        image_seq_length=architecture.mm_tokens_per_image,
    )


def _marked(*marks: str) -> Any:
    """A tokenizer with a named token for each."""
    plain = build_tokenizer()
    return transformers.TokenizersBackend(
        tokenizer_object=plain.backend_tokenizer,
        eos_token=plain.eos_token,
        pad_token=plain.pad_token,
        extra_special_tokens={f"{mark}_token": f"<{mark}_token>" for mark in marks},
    )


def _template(image: str) -> str:
    return (
        "user{% for part in messages[-1].content %}{% if part.type == 'image' %}"
        + image
        + "{% else %}{{ part.text }}{% endif %}{% endfor %}"
    )


_QWEN3 = _qwen("Qwen3VLProcessor", "Qwen3VLVideoProcessor")
_PROCESSORS: dict[str, Callable[[Any], Any]] = {
    "gemma3": _gemma3,
    "idefics3": _idefics3,
    "internvl": _internvl,
    "qwen2_5_vl": _qwen("Qwen2_5_VLProcessor", "Qwen2VLVideoProcessor"),
    "qwen2_vl": _qwen("Qwen2VLProcessor", "Qwen2VLVideoProcessor"),
    "qwen3_5": _QWEN3,
    "qwen3_vl": _QWEN3,
    "qwen3_vl_moe": _QWEN3,
    "smolvlm": _idefics3,
}
