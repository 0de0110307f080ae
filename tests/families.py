"""Each family's real architecture and processor classes, at a tiny size and with random weights."""

import json

import torch
import transformers

from common.models.tiny import CHAT_TEMPLATE, build_tokenizer, save_tiny

TEXT = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.1,
    "max_position_embeddings": 2048,
}
# With tiles of 56 pixels, this allows four and a thumbnail.
INTERNVL_PIXELS = 4 * 56 * 56


def save_internvl(folder):
    plain = build_tokenizer()
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=plain.backend_tokenizer,
        eos_token=plain.eos_token,
        pad_token=plain.pad_token,
        extra_special_tokens={
            "start_image_token": "<img>",
            "end_image_token": "</img>",
            "context_image_token": "<IMG_CONTEXT>",
            "video_token": "<video>",
        },
    )
    size = {"height": 56, "width": 56}
    transformers.InternVLProcessor(
        transformers.GotOcr2ImageProcessor(size=size),
        tokenizer,
        transformers.InternVLVideoProcessor(size=size),
        image_seq_length=4,
        chat_template=CHAT_TEMPLATE.replace(
            "<|vision_start|><|image_pad|><|vision_end|>", "<IMG_CONTEXT>{{ '\\n' }}"
        ),
    ).save_pretrained(folder)
    # As in the converted models, the head ends before the last token.
    head = {"vocab_size": tokenizer.convert_tokens_to_ids("<video>")}
    text = TEXT | head | {"eos_token_id": tokenizer.eos_token_id}
    config = transformers.InternVLConfig(
        text_config=text | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]},
        vision_config={
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "image_size": 56,
            "use_mean_pooling": True,
        },
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    transformers.InternVLForConditionalGeneration(config).save_pretrained(folder)
    # Nor do those have this key outside their text_config.
    saved = json.loads((folder / "config.json").read_text())
    del saved["tie_word_embeddings"]
    (folder / "config.json").write_text(json.dumps(saved))


def save_llama(folder):
    tokenizer = build_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    config = transformers.LlamaConfig(
        **TEXT, tie_word_embeddings=True, eos_token_id=tokenizer.eos_token_id
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


BUILDERS = {
    "qwen2_5_vl": lambda folder: save_tiny(folder, seed=0),
    "internvl": save_internvl,
    "llama": save_llama,
}


def save_family(name, folder):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        BUILDERS[name](folder)
    return folder
