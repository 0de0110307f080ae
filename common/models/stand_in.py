"""A model's sizes and a processor for it, from its config.json alone.

The processor gives images their real number of tokens. Its words are `tiny`'s.
"""

from typing import Any

import transformers

from common.config.schema import ModelConfig, PromptConfig
from common.models.codec import Codec
from common.models.loading import FAMILIES, family_of, model_source, naming_the_model
from common.models.published import published_config
from common.models.tiny import build_tokenizer


def read_architecture(name: str) -> Any:
    """transformers' config."""
    if published := published_config(name):
        return published
    with model_source(name, seed=0) as source, naming_the_model(source):
        return family_of(source).read_config(source)


def stand_in_codec(architecture: Any, config: ModelConfig) -> Codec:
    tokenizer = build_tokenizer()
    build = _PROCESSORS.get(architecture.model_type, lambda *_: tokenizer)
    family = FAMILIES[architecture.model_type](build(architecture, tokenizer), config.max_pixels)
    return Codec(family, PromptConfig(""), frozenset([tokenizer.eos_token_id]))


def _qwen2_5_vl(architecture: Any, tokenizer: Any) -> Any:
    vision = architecture.vision_config
    images = transformers.Qwen2VLImageProcessor(
        patch_size=vision.patch_size,
        temporal_patch_size=vision.temporal_patch_size,
        merge_size=vision.spatial_merge_size,
    )
    return transformers.Qwen2_5_VLProcessor(images, tokenizer, transformers.Qwen2VLVideoProcessor())


def _internvl(architecture: Any, tokenizer: Any) -> Any:
    size = dict(zip(("height", "width"), architecture.vision_config.image_size, strict=True))
    marks = ("start_image_token", "end_image_token", "context_image_token", "video_token")
    return transformers.InternVLProcessor(
        transformers.GotOcr2ImageProcessor(size=size),
        transformers.TokenizersBackend(
            tokenizer_object=tokenizer.backend_tokenizer,
            extra_special_tokens={mark: f"<{mark}>" for mark in marks},
        ),
        transformers.InternVLVideoProcessor(size=size),
        image_seq_length=architecture.image_seq_length,
    )


def _idefics3(architecture: Any, tokenizer: Any) -> Any:
    vision = architecture.vision_config
    tokenizer.add_tokens(["<fake_token_around_image>", "<global-img>"])
    return transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessor(max_image_size={"longest_edge": vision.image_size}),
        tokenizer,
        image_seq_len=(vision.image_size // vision.patch_size // architecture.scale_factor) ** 2,
    )


_PROCESSORS = {"qwen2_5_vl": _qwen2_5_vl, "internvl": _internvl, "idefics3": _idefics3}
