"""The multiplications that a step cannot avoid, and how fast this machine does them."""

import time

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from common.data.datasets import load_dataset
from common.models.linear import onednn_linear
from common.models.loading import load_codec
from common.training.schedule import questions_of_step

SIDE = 2048


def flops_a_second():
    """For large float32 matrices, with each of torch's two CPU libraries."""
    a, b = torch.randn(2, SIDE, SIDE)

    def best(multiply):
        seconds = []
        for _ in range(10):
            started = time.perf_counter()
            multiply(a, b)
            seconds.append(time.perf_counter() - started)
        return 2 * SIDE**3 / min(seconds)

    return {"torch's default": best(torch.nn.functional.linear), "oneDNN": best(onednn_linear)}


def flops_a_step(config):
    """Of SmolVLM's linear layers: sampling, and training at three times that. No attention."""
    settings = AutoConfig.from_pretrained(config.model.name)
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(settings)

    def weights(module):
        return sum(m.weight.numel() for m in module.modules() if isinstance(m, torch.nn.Linear))

    codec = load_codec(config.model.name, config.model, config.prompt)
    questions, rollout = load_dataset(config.dataset, 0).train, config.rollout
    patches = (settings.vision_config.image_size // settings.vision_config.patch_size) ** 2
    sampled, timed, total = rollout.samples * rollout.max_new_tokens, config.train.steps - 1, 0
    for step in range(2, config.train.steps + 1):
        for number in questions_of_step(step, len(questions), rollout.questions, config.seed):
            prompt = codec.prompt(questions[number])
            total += 2 * len(prompt.images) * patches * weights(model.model.vision_model)
            total += 8 * (len(prompt.ids) + sampled) * weights(model.get_decoder())
            total += 8 * sampled * weights(model.lm_head)
    return total / timed
