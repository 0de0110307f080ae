"""The multiplications that a step cannot avoid, and how fast this machine does them."""

import sys
import time

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from common.config.load import compose_config
from common.models.linear import onednn_linear
from common.models.loading import load_codec
from tests.speed.prompts import our_prompts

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
    patches = (settings.vision_config.image_size // settings.vision_config.patch_size) ** 2
    sampled, total = config.rollout.samples * config.rollout.max_new_tokens, 0
    for prompt in list(our_prompts(config, codec))[config.rollout.questions :]:
        total += 2 * len(prompt.images) * patches * weights(model.model.vision_model)
        total += 8 * (len(prompt.ids) + sampled) * weights(model.get_decoder())
        total += 8 * sampled * weights(model.lm_head)
    return total / (config.train.steps - 1)


if __name__ == "__main__":
    rate = flops_a_step(compose_config(sys.argv[2:])) / float(sys.argv[1])
    for name, peak in flops_a_second().items():
        print(f"Our step: {rate / 1e9:.0f} GFLOPS, {rate / peak:.0%} of {name}, {peak / 1e9:.0f}.")
    print()
