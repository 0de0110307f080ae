"""The sizes of published models in conf/model/, to plan and time them with no download."""

from typing import Any

from transformers import (
    Gemma3Config,
    InternVLConfig,
    Qwen2_5_VLConfig,
    Qwen3_5Config,
    Qwen3VLConfig,
    SmolVLMConfig,
)

_QWEN_3B = {
    "hidden_size": 2048,
    "intermediate_size": 11008,
    "num_hidden_layers": 36,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
}
_QWEN_7B = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
}
# The tower of Qwen3-VL and Qwen3.5 up to 4B. That of Qwen3-VL-8B is transformers' default.
_QWEN3_SMALL_TOWER = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096}


def published_config(name: str) -> Any | None:
    """For a hub id of conf/model/. Only the sizes are the published ones, and not the token ids."""
    match name:
        case "Qwen/Qwen2.5-VL-3B-Instruct":
            return _qwen2_5_vl(_QWEN_3B, tied=True)
        case "Qwen/Qwen2.5-VL-7B-Instruct":
            return _qwen2_5_vl(_QWEN_7B, tied=False)
        case "OpenGVLab/InternVL3-8B-hf":
            return _internvl3(_QWEN_7B | {"vocab_size": 151674})
        case "Qwen/Qwen3-VL-2B-Instruct":
            return _qwen3_vl(width=2048, inner=6144, layers=28, heads=16, is_small=True)
        case "Qwen/Qwen3-VL-4B-Instruct":
            return _qwen3_vl(width=2560, inner=9728, layers=36, heads=32, is_small=True)
        case "Qwen/Qwen3-VL-8B-Instruct":
            return _qwen3_vl(width=4096, inner=12288, layers=36, heads=32, is_small=False)
        case "Qwen/Qwen3.5-4B":
            return _qwen3_5_4b()
        case "google/gemma-3-4b-it":
            return _gemma3_4b()
        case "HuggingFaceTB/SmolVLM2-256M-Video-Instruct":
            return _smolvlm2_256m()
    return None


def _qwen2_5_vl(text: dict[str, int], tied: bool) -> Any:
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    return Qwen2_5_VLConfig(
        text_config={**text, "max_position_embeddings": 128000, "rope_parameters": rope},
        vision_config={
            "depth": 32,
            "hidden_size": 1280,
            "intermediate_size": 3420,
            "num_heads": 16,
            "out_hidden_size": text["hidden_size"],
            "fullatt_block_indexes": [7, 15, 23, 31],
        },
        tie_word_embeddings=tied,
    )


def _internvl3(text: dict[str, int]) -> Any:
    return InternVLConfig(
        text_config={**text, "model_type": "qwen2", "tie_word_embeddings": False},
        vision_config={
            "num_hidden_layers": 24,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "num_attention_heads": 16,
            "attention_bias": True,
        },
        tie_word_embeddings=False,
    )


def _qwen3_vl(width: int, inner: int, layers: int, heads: int, is_small: bool) -> Any:
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
    tower = {**_QWEN3_SMALL_TOWER, "deepstack_visual_indexes": [5, 11, 17]} if is_small else {}
    return Qwen3VLConfig(
        text_config={
            "hidden_size": width,
            "intermediate_size": inner,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": 8,
            "max_position_embeddings": 262144,
            "rope_parameters": rope | {"mrope_interleaved": True},
        },
        vision_config={**tower, "out_hidden_size": width},
        tie_word_embeddings=is_small,
    )


def _qwen3_5_4b() -> Any:
    """Its heads and its pattern of layers are transformers' defaults."""
    rope = {"rope_type": "default", "rope_theta": 1e7, "mrope_section": [11, 11, 10]}
    return Qwen3_5Config(
        text_config={
            "hidden_size": 2560,
            "intermediate_size": 9216,
            "max_position_embeddings": 262144,
            "rope_parameters": rope | {"mrope_interleaved": True, "partial_rotary_factor": 0.25},
        },
        vision_config={**_QWEN3_SMALL_TOWER, "out_hidden_size": 2560},
        tie_word_embeddings=True,
    )


def _gemma3_4b() -> Any:
    return Gemma3Config(
        text_config={
            "hidden_size": 2560,
            "intermediate_size": 10240,
            "num_hidden_layers": 34,
            "sliding_window": 1024,
        },
        vision_config={
            "hidden_size": 1152,
            "intermediate_size": 4304,
            "num_hidden_layers": 27,
            "num_attention_heads": 16,
            "image_size": 896,
            "patch_size": 14,
            "vision_use_head": False,
        },
    )


def _smolvlm2_256m() -> Any:
    return SmolVLMConfig(
        text_config={
            "model_type": "llama",
            "hidden_size": 576,
            "intermediate_size": 1536,
            "num_hidden_layers": 30,
            "num_attention_heads": 9,
            "num_key_value_heads": 3,
            "vocab_size": 49280,
        },
        vision_config={
            "hidden_size": 768,
            "num_attention_heads": 12,
            "image_size": 512,
            "patch_size": 16,
        },
        scale_factor=4,
        pad_token_id=2,
        tie_word_embeddings=False,
    )
