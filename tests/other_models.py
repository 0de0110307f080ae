"""Models that have no family here, tiny and random, from their real classes and processors."""

import re

import torch
import transformers
from safetensors.torch import load_file, save_file

from common.models.tiny import CHAT_TEMPLATE, build_tokenizer

TEXT = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "initializer_range": 0.1,
    "max_position_embeddings": 2048,
    "bos_token_id": None,
    "pad_token_id": None,
}
VISION = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "patch_size": 14,
    "initializer_range": 0.1,
}


def tokenizer_with(*marks):
    tokenizer = build_tokenizer()
    tokenizer.add_tokens(list(marks), special_tokens=True)
    return tokenizer, TEXT | {"eos_token_id": tokenizer.eos_token_id}


def template_with(image):
    return CHAT_TEMPLATE.replace("<|vision_start|><|image_pad|><|vision_end|>", image)


def llava_onevision():
    """Its images have different numbers of tiles, and one weight belongs to no module."""
    tokenizer, text = tokenizer_with("<image>", "<video>")
    size, grids = {"height": 28, "width": 28}, [[28, 28], [28, 56], [56, 28], [56, 56]]
    processor = transformers.LlavaOnevisionProcessor(
        transformers.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=grids),
        tokenizer,
        transformers.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=4,
        vision_feature_select_strategy="full",
        chat_template=template_with("<image>"),
    )
    vision = {"model_type": "siglip_vision_model", "image_size": 28, "vision_use_head": False}
    return processor, transformers.LlavaOnevisionConfig(
        text_config=text | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]},
        vision_config=VISION | vision,
        image_token_index=processor.image_token_id,
        video_token_index=processor.video_token_id,
        image_grid_pinpoints=grids,
    )


def mistral3():
    """Its images keep their sizes, and have a mark after each row."""
    tokenizer, text = tokenizer_with("[IMG]", "[IMG_BREAK]", "[IMG_END]")
    processor = transformers.PixtralProcessor(
        transformers.PixtralImageProcessor(size={"longest_edge": 112}, patch_size=14),
        tokenizer,
        patch_size=14,
        spatial_merge_size=2,
        chat_template=template_with("[IMG]"),
    )
    return processor, transformers.Mistral3Config(
        text_config=text | {"model_type": "mistral", "sliding_window": None},
        vision_config=VISION | {"model_type": "pixtral", "image_size": 112},
        image_token_index=processor.image_token_id,
        tie_word_embeddings=False,
    )


def glm4v():
    """Its positions have three axes."""
    frames = [f"<|{end}_of_{kind}|>" for kind in ("image", "video") for end in ("begin", "end")]
    tokenizer, text = tokenizer_with("<|image|>", "<|video|>", *frames)
    processor = transformers.Glm4vProcessor(
        transformers.Glm4vImageProcessor(size={"shortest_edge": 56 * 56, "longest_edge": 50176}),
        tokenizer,
        transformers.Glm4vVideoProcessor(),
        chat_template=template_with("<|begin_of_image|><|image|><|end_of_image|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5}
    names = [f"{kind}_{end}_token_id" for kind in ("image", "video") for end in ("start", "end")]
    return processor, transformers.Glm4vConfig(
        text_config=text
        | {"attention_bias": True, "rope_parameters": rope | {"mrope_section": [2, 3, 3]}},
        vision_config=VISION
        | {"depth": 1, "num_heads": 2, "out_hidden_size": 64, "image_size": 56},
        image_token_id=processor.image_token_id,
        video_token_id=processor.video_token_id,
        **dict(zip(names, tokenizer.convert_tokens_to_ids(frames), strict=True)),
    )


def llava():
    """Its tokenizer begins a text with a token that its chat template does not write."""
    tokenizer, text = tokenizer_with("<image>", "<s>")
    tokenizer.bos_token = "<s>"
    tokenizer.add_bos_token = True
    processor = transformers.LlavaProcessor(
        transformers.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=28),
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template_with("<image>"),
    )
    vision = {"model_type": "clip_vision_model", "image_size": 28, "num_hidden_layers": 2}
    return processor, transformers.LlavaConfig(
        text_config=text | {"model_type": "llama"},
        vision_config=VISION | vision,
        image_token_index=processor.image_token_id,
    )


def gemma4():
    """Like the larger published ones, it has no tower for sound."""
    marks = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>"}
    marks |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=build_tokenizer().backend_tokenizer,
        pad_token="<|endoftext|>",
        eos_token="<|im_end|>",
        extra_special_tokens={f"{role}_token": mark for role, mark in marks.items()},
    )
    processor = transformers.Gemma4Processor(
        feature_extractor=transformers.Gemma4AudioFeatureExtractor(),
        image_processor=transformers.Gemma4ImageProcessor(max_soft_tokens=70),
        tokenizer=tokenizer,
        video_processor=transformers.Gemma4VideoProcessor(),
        chat_template=template_with("<|image|>"),
    )
    kinds = ["sliding_attention", "full_attention"]
    return processor, transformers.Gemma4Config(
        text_config=TEXT
        | {"global_head_dim": 32, "hidden_size_per_layer_input": 0, "layer_types": kinds}
        | {"pad_token_id": tokenizer.pad_token_id},
        vision_config=VISION | {"num_key_value_heads": 2, "head_dim": 16, "patch_size": 16},
        audio_config=None,
        image_token_id=tokenizer.image_token_id,
    )


def language_model(model_type, **settings):
    tokenizer, text = tokenizer_with()
    tokenizer.chat_template = CHAT_TEMPLATE
    return tokenizer, transformers.AutoConfig.for_model(model_type, **text | settings)


OTHER_MODELS = {
    "llava_onevision": llava_onevision,
    "llava": llava,
    "mistral3": mistral3,
    "glm4v": glm4v,
    "qwen3_moe": lambda: language_model(
        "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32
    ),
    # It caps its logits, and has a window that is shorter than any prompt.
    "gemma2": lambda: language_model("gemma2", final_logit_softcapping=2.0, sliding_window=8),
    # It scales its logits.
    "granite": lambda: language_model("granite", logits_scaling=0.5),
    # Its output layer has a bias, and its layers have dropout.
    "phi": lambda: language_model("phi", resid_pdrop=0.5),
    # One of its layers is a convolution, whose cache is not of keys and values.
    "lfm2": lambda: language_model("lfm2", layer_types=["conv", "full_attention"]),
    # The rows of its cache cannot be copied or dropped.
    "minimax": lambda: language_model("minimax", num_local_experts=2, block_size=16),
}


def save_built(processor, config, folder):
    is_text = isinstance(processor, transformers.TokenizersBackend)
    auto = (
        transformers.AutoModelForCausalLM if is_text else transformers.AutoModelForImageTextToText
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = auto.from_config(config)
        # A bias of 0 or a norm's weight of 1 could be left out unnoticed.
        for weight in model.parameters():
            if weight.dim() == 1:
                weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def save_other(name, folder):
    save_built(*OTHER_MODELS[name](), folder)
    if name == "llava_onevision":
        # As in the published files, which are all that vLLM knows.
        file, tower = folder / "model.safetensors", r"^(model\.)?vision_tower\."
        renamed = {
            re.sub(tower, "vision_tower.vision_model.", key): w.clone()
            for key, w in load_file(file).items()
        }
        save_file(renamed, file, {"format": "pt"})
    return folder
