"""The sizes of the paper's models, so that they can be planned and timed with no download."""

from typing import Any

from transformers import InternVLConfig, Qwen2_5_VLConfig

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


def published_config(name: str) -> Any | None:
    """For a hub id of conf/model/. Only the sizes are the published ones, and not the token ids."""
    match name:
        case "Qwen/Qwen2.5-VL-3B-Instruct":
            return _qwen2_5_vl(_QWEN_3B, tied=True)
        case "Qwen/Qwen2.5-VL-7B-Instruct":
            return _qwen2_5_vl(_QWEN_7B, tied=False)
        case "OpenGVLab/InternVL3-8B-hf":
            return _internvl3(_QWEN_7B | {"vocab_size": 151674})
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
