"""`tiny`: a real Qwen2.5-VL with random weights, small enough to train in a test."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    Qwen2_5_VLConfig,
    Qwen2_5_VLForConditionalGeneration,
    Qwen2_5_VLProcessor,
    Qwen2VLImageProcessor,
    Qwen2VLVideoProcessor,
    TokenizersBackend,
)

from common.models.qwen2_5_vl import VISION_TOKENS
from common.seeding import derive_seed

WIDTH = 64
HEAD_SIZE = 32  # The least that vLLM runs.
# About 1/sqrt(width). At the usual 0.02, image features are so faint that the first updates to the
# biases drown them, and the model learns to answer without looking.
WEIGHT_SPREAD = 0.1
TAGS = ("<think>", "</think>", "<answer>", "</answer>")
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}{{ '\\n' }}"
    "{% if message.content is string %}{{ message.content }}{% else %}"
    "{% for part in message.content %}"
    "{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ part.text }}{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
# The words of `shapes` and of the prompts are one token each. Any other text is spelt in bytes.
WORDS = """
    user assistant Solve the problem through step by reasoning and answer directly with option
    letter Think about process first question following this format THINKING ANSWER Answer A B C D
    What How many more than are is there or in of that a other colour shape shapes row I count
    Every Together The That difference red green blue yellow circle circles square squares
    triangle triangles top middle bottom 0 1 2 3 4 5 + - =
    First will name each locate Let me check all has adding subtracting
    rules out Just quick look It looks like
"""


def save_tiny(folder: Path, seed: int) -> None:
    tokenizer = build_tokenizer()
    processor = Qwen2_5_VLProcessor(
        Qwen2VLImageProcessor(), tokenizer, Qwen2VLVideoProcessor(), CHAT_TEMPLATE
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, "tiny"))
        model = Qwen2_5_VLForConditionalGeneration(_build_config(tokenizer))
    model.save_pretrained(folder)
    # Among several workers, the line above writes nothing except on the first.
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)


def build_tokenizer() -> Any:
    space = "Ġ"  # How byte-level tokenizers write it.
    words = [prefix + word for word in WORDS.split() for prefix in ("", space)]
    tokens = dict.fromkeys([*sorted(pre_tokenizers.ByteLevel.alphabet()), *words])
    vocabulary = {token: number for number, token in enumerate(tokens)}
    backend = Tokenizer(models.BPE(vocabulary, merges=[], ignore_merges=True))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_tokens(list(TAGS))
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", *VISION_TOKENS])
    return TokenizersBackend(
        tokenizer_object=backend, eos_token="<|im_end|>", pad_token="<|endoftext|>"
    )


def _build_config(tokenizer: Any) -> Any:
    token_id = tokenizer.convert_tokens_to_ids
    return Qwen2_5_VLConfig(
        text_config={
            # Padded beyond the tokenizer, as the real models are.
            "vocab_size": (len(tokenizer) // 64 + 1) * 64,
            "hidden_size": WIDTH,
            "intermediate_size": 3 * WIDTH,
            "num_hidden_layers": 2,
            "num_attention_heads": WIDTH // HEAD_SIZE,
            "num_key_value_heads": 1,
            "max_position_embeddings": 4096,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 10000.0,
                "mrope_section": [4, 6, 6],
            },
            "initializer_range": WEIGHT_SPREAD,
            "bos_token_id": None,
            "eos_token_id": tokenizer.eos_token_id,
        },
        vision_config={
            "depth": 1,
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": WIDTH,
            "fullatt_block_indexes": [0],
            "initializer_range": WEIGHT_SPREAD,
        },
        image_token_id=token_id("<|image_pad|>"),
        video_token_id=token_id("<|video_pad|>"),
        vision_start_token_id=token_id("<|vision_start|>"),
        vision_end_token_id=token_id("<|vision_end|>"),
    )
