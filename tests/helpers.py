import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from common.config.load import compose_config
from common.data.question import Question, render_question
from common.grading.answer import read_answer
from common.models.loading import family_of, load_codec, load_policy
from common.models.prompt import Prompt
from common.sampling.rollout import Group, Response
from common.tasks.dispatch import run_task
from tests.shortcuts import remember_shapes

remember_shapes()

ROOT = Path(__file__).resolve().parents[1]
OPTIONS = ("red", "green", "blue", "yellow")
QUICK = (
    "model=tiny",
    "dataset.limit=24",
    "rollout.questions=3",
    "rollout.samples=4",
    "train.steps=2",
    "train.eval_questions=8",
)


def policy_from(source, *overrides):
    config = compose_config(["model=tiny", "model.max_pixels=50176", *overrides])
    codec = load_codec(str(source), config.model, config.prompt)
    return load_policy(str(source), codec, config.model)


def plain_model(source):
    """transformers' own model, with none of our attention, packing or head."""
    return (
        family_of(str(source))
        .model_class.from_pretrained(source, dtype=torch.float32, use_kernels=False)
        .eval()
    )


def plain_inputs(codec, prompt):
    """As a model's card says to prepare them."""
    text = {"type": "text", "text": prompt.text}
    parts = [*({"type": "image", "image": image} for image in prompt.images), text]
    turn = {"role": "user", "content": parts if codec.family.sees_images else prompt.text}
    return codec.family.processor.apply_chat_template(
        [turn], add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def plain_logprobs(model, policy, examples, temperature=1.0):
    """The reference: a forward pass for each response, with no padding and all the logits."""
    codec, result = policy.codec, []
    placeholders, spellable = codec.family.vision_token_ids(), len(codec.tokenizer)
    for example in examples:
        inputs, ids = dict(plain_inputs(codec, example.prompt)), torch.tensor([example.ids])
        for name, more in {
            "input_ids": ids,
            "attention_mask": torch.ones_like(ids),
            "token_type_ids": torch.zeros_like(ids),
            "mm_token_type_ids": torch.zeros_like(ids),
        }.items():
            if name in inputs:
                inputs[name] = torch.cat([inputs[name], more], 1)
        if (seen := inputs.get("cross_attention_mask")) is not None:
            inputs["cross_attention_mask"] = torch.cat([seen, *[seen[:, -1:]] * ids.size(1)], 1)
        logits = model(**inputs).logits[0, -len(example.ids) - 1 : -1] / temperature
        banned = [n for n in range(logits.size(-1)) if n in placeholders or n >= spellable]
        allowed = logits.index_fill(1, torch.tensor(banned, dtype=torch.long), -torch.inf)
        result.append(allowed.log_softmax(-1).gather(1, ids.T)[:, 0])
    return result


def gradients(model):
    return {
        name: weight.grad.clone()
        for name, weight in model.named_parameters()
        if weight.grad is not None
    }


def assert_gradients_match(ours, reference, tolerance):
    difference = torch.cat([(ours[name] - reference[name]).flatten() for name in ours]).double()
    size = torch.cat([reference[name].flatten() for name in ours]).double().norm()
    print(
        f"largest difference {difference.abs().max():.1e}, relative {difference.norm() / size:.1e}"
    )
    assert size > 1e-3
    assert difference.abs().max() < tolerance
    assert difference.norm() / size < tolerance


def noise_image(width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


def question(name="q", sizes=((56, 56),), text="What colour is it?", gold="B", **fields):
    images = tuple(noise_image(*size, seed=n) for n, size in enumerate(sizes))
    return Question(name, text, OPTIONS, gold, images, **fields)


def group_of(texts, asked=None):
    """A group whose token ids are its characters' numbers."""
    asked = asked or question()
    responses = [
        Response(text, read_answer(text, asked.options), tuple(map(ord, text)), (-1.0,) * len(text))
        for text in texts
    ]
    return Group(asked, Prompt(render_question(asked, "Think."), (1, 2), asked.images), responses)


def run_here(folder, *overrides, page=False):
    """A training run's page takes a third of a small run's time, so it is drawn on request."""
    with nullcontext() if page else mock.patch("common.tasks.train._draw_page"):
        run_task(compose_config([f"output_dir={folder}", *map(str, overrides)]))
    return folder


def run_command(folder, *arguments):
    command = [sys.executable, str(ROOT / "run.py"), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def read_summary(folder):
    return json.loads((folder / "summary.json").read_text())


def untimed(run):
    lines = read_jsonl(run / "metrics.jsonl")
    measured = "time/", "tokens_per_second", "memory/"
    return [{k: v for k, v in line.items() if not k.startswith(measured)} for line in lines]
