"""Writes Qwen2.5-VL at a published size with random weights, which serve for time and memory."""

import argparse

import torch
from tokenizers import models
from transformers import (
    AutoModelForImageTextToText,
    Qwen2_5_VLProcessor,
    Qwen2VLImageProcessor,
    Qwen2VLVideoProcessor,
    TokenizersBackend,
)

from common.models.loading import quieten_libraries
from common.models.published import published_config
from common.models.tiny import CHAT_TEMPLATE, build_tokenizer

# The published tokenizer's length. The head's rows beyond it are banned, as they are there.
SPELLABLE = 151_665
TOY_SPELLABLE = 1000


def shrink(config):
    """Keeps what tells the models apart: whether the head is tied, and how far it is padded."""
    text, vision = config.text_config, config.vision_config
    text.vocab_size -= SPELLABLE - TOY_SPELLABLE
    text.hidden_size = text.intermediate_size = vision.out_hidden_size = 128
    text.num_hidden_layers = text.num_attention_heads = text.num_key_value_heads = 1
    text.layer_types = text.layer_types[:1]
    vision.depth, vision.fullatt_block_indexes = 1, [0]
    vision.hidden_size, vision.intermediate_size, vision.num_heads = 64, 64, 1


def long_tokenizer(length):
    """`tiny`'s, followed by words that only a response will hold."""
    short = build_tokenizer()
    backend = short.backend_tokenizer
    vocabulary = backend.get_vocab(with_added_tokens=True)
    vocabulary |= {f"x{number}": number for number in range(len(vocabulary), length)}
    backend.model = models.BPE(vocabulary, merges=[], ignore_merges=True)
    return TokenizersBackend(
        tokenizer_object=backend, eos_token=short.eos_token, pad_token=short.pad_token
    )


def save_random_model(name, folder, max_pixels, toy):
    config, tokenizer = published_config(name), long_tokenizer(TOY_SPELLABLE if toy else SPELLABLE)
    if toy:
        shrink(config)
    config.text_config.bos_token_id, config.text_config.eos_token_id = None, tokenizer.eos_token_id
    for key, token in {
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
    }.items():
        setattr(config, key, tokenizer.convert_tokens_to_ids(token))
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    # TRL's vLLM reads the limit from here, and must size a picture as its trainer does.
    images = Qwen2VLImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": max_pixels})
    processor = Qwen2_5_VLProcessor(images, tokenizer, Qwen2VLVideoProcessor(), CHAT_TEMPLATE)
    processor.save_pretrained(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as Qwen/Qwen2.5-VL-3B-Instruct")
    parser.add_argument("folder")
    parser.add_argument("--max-pixels", type=int, required=True)
    parser.add_argument("--toy", action="store_true")
    quieten_libraries()
    save_random_model(**vars(parser.parse_args()))
