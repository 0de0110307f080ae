"""Each family's real architecture and processor classes, at a tiny size and with random weights."""

import json
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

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
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 56,
    "patch_size": 14,
    "initializer_range": 0.1,
}
# Shorter than an image's 16 tokens, so that a window ends inside one.
GEMMA_WINDOW = 12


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


def real_template(name):
    """From TRL's package, which takes seconds to import."""
    return (Path(find_spec("trl").origin).parent / "chat_templates" / f"{name}.jinja").read_text()


def tokenizer_with(unnamed=(), **named):
    plain = build_tokenizer()
    plain.backend_tokenizer.add_special_tokens(list(unnamed))
    roles = {role: named.pop(role) for role in ("bos_token", "eos_token") if role in named}
    return transformers.TokenizersBackend(
        tokenizer_object=plain.backend_tokenizer,
        extra_special_tokens=named,
        **{"eos_token": plain.eos_token, "pad_token": plain.pad_token} | roles,
    )


def text_sizes(tokenizer, **others):
    ends = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id")}
    return TEXT | ends | {"pad_token_id": None, "vocab_size": 576} | others


@torch.no_grad()
def save_model(folder, processor, config):
    """Weights that start as all zeros or all ones would hide a fault in their use."""
    sees = hasattr(processor, "image_processor")
    auto = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForCausalLM
    model = auto.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("A_log"):
            # As it starts, a recurrent state would be forgotten within a token.
            weight.uniform_(-5, -2)
        elif weight.min() == weight.max():
            weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def save_text_only(model_type, template, sizes, folder, tokenizer=build_tokenizer):
    tokenizer = tokenizer()
    tokenizer.chat_template = real_template(template)
    config = transformers.AutoConfig.for_model(model_type, **text_sizes(tokenizer, **sizes))
    save_model(folder, tokenizer, config)


def qwen_config(model_type, tokenizer, text, vision):
    marks = {"image": "image_pad", "video": "video_pad"}
    marks |= {"vision_start": "vision_start", "vision_end": "vision_end"}
    return transformers.AutoConfig.for_model(
        model_type,
        text_config=text_sizes(tokenizer, **text),
        vision_config={"num_heads": 2, "initializer_range": 0.1} | vision,
        tie_word_embeddings=False,
        **{f"{k}_token_id": tokenizer.convert_tokens_to_ids(f"<|{v}|>") for k, v in marks.items()},
    )


def rope(sections, **others):
    settings = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": sections}
    return {"rope_parameters": settings | others}


def save_qwen2_vl(folder):
    tokenizer = build_tokenizer()
    processor = transformers.Qwen2VLProcessor(
        transformers.Qwen2VLImageProcessor(),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        real_template("qwen2_5_vl"),
    )
    vision = {"depth": 1, "embed_dim": 32, "hidden_size": TEXT["hidden_size"]}
    save_model(folder, processor, qwen_config("qwen2_vl", tokenizer, rope([4, 6, 6]), vision))


def save_qwen3_vl(model_type, template, text, vision, folder):
    tokenizer = build_tokenizer()
    size = {"shortest_edge": 64 * 64, "longest_edge": 1 << 24}
    processor = transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(patch_size=16, size=size),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(),
        real_template(template),
    )
    tower = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "out_hidden_size": TEXT["hidden_size"],
        "num_position_embeddings": 25,
    }
    save_model(folder, processor, qwen_config(model_type, tokenizer, text, tower | vision))


def save_smolvlm(folder):
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = tokenizer_with(
        tiles,
        eos_token="<end_of_utterance>",
        image_token="<image>",
        fake_image_token="<fake_token_around_image>",
        global_image_token="<global-img>",
    )
    tile = {"longest_edge": 56}
    processor = transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(size={"longest_edge": 112}, max_image_size=tile),
        tokenizer,
        transformers.SmolVLMVideoProcessor(max_image_size=tile),
        image_seq_len=4,
        chat_template=real_template("smolvlm"),
    )
    config = transformers.SmolVLMConfig(
        text_config=text_sizes(tokenizer, model_type="llama"),
        vision_config=TOWER,
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    save_model(folder, processor, config)


def gemma_tokenizer():
    tokenizer = tokenizer_with(
        ["<start_of_turn>"],
        bos_token="<bos>",
        eos_token="<end_of_turn>",
        boi_token="<start_of_image>",
        eoi_token="<end_of_image>",
        image_token="<image_soft_token>",
    )
    # As in the real one, so the line breaks around an image join those beside them.
    tokenizer.add_tokens(["\n" * count for count in range(1, 5)])
    return tokenizer


def save_gemma3(folder):
    tokenizer = gemma_tokenizer()
    processor = transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": 56, "width": 56}),
        tokenizer,
        real_template("gemma3"),
        image_seq_length=16,
    )
    config = transformers.Gemma3Config(
        text_config=text_sizes(tokenizer, **GEMMA3),
        vision_config=TOWER | {"vision_use_head": False},
        mm_tokens_per_image=16,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        initializer_range=0.1,
    )
    save_model(folder, processor, config)
    # As in the published files, which are all that vLLM knows.
    file = folder / "model.safetensors"
    renamed = {
        name.replace("vision_tower.", "vision_tower.vision_model."): weight.clone()
        for name, weight in load_file(file).items()
    }
    save_file(renamed, file, {"format": "pt"})


QWEN3 = {"head_dim": 32}
QWEN3_VL = QWEN3 | {"num_hidden_layers": 3} | rope([6, 5, 5], mrope_interleaved=True)
DEEPSTACK = {"depth": 2, "deepstack_visual_indexes": [0, 1]}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
}
# Each kind of layer comes before another, or its work in a prompt would reach no response.
GEMMA3 = {
    "head_dim": 32,
    "query_pre_attn_scalar": 24,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "sliding_window": GEMMA_WINDOW,
}
QWEN3_5 = {
    "head_dim": 64,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
} | rope([3, 3, 2], mrope_interleaved=True, partial_rotary_factor=0.25)

BUILDERS = {
    "qwen2_5_vl": lambda folder: save_tiny(folder, seed=0),
    "internvl": save_internvl,
    "llama": save_llama,
    "qwen3": partial(save_text_only, "qwen3", "qwen3", QWEN3),
    "qwen2_vl": save_qwen2_vl,
    "smolvlm": save_smolvlm,
    "qwen3_vl": partial(save_qwen3_vl, "qwen3_vl", "qwen3_vl", QWEN3_VL, DEEPSTACK),
    "qwen3_vl_moe": partial(
        save_qwen3_vl, "qwen3_vl_moe", "qwen3_vl", QWEN3_VL | EXPERTS, DEEPSTACK
    ),
    "gemma3": save_gemma3,
    "gemma3_text": partial(
        save_text_only, "gemma3_text", "gemma3", GEMMA3, tokenizer=gemma_tokenizer
    ),
    "qwen3_5": partial(save_qwen3_vl, "qwen3_5", "qwen3_5_think", QWEN3_5, {"depth": 1}),
    "qwen3_5_text": partial(save_text_only, "qwen3_5_text", "qwen3_5_think", QWEN3_5),
}


def save_family(name, folder):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        BUILDERS[name](folder)
    return folder
