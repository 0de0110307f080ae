"""TRL's GRPOTrainer on the job that these overrides describe. It writes metrics.jsonl as we do."""

import argparse
import time
from pathlib import Path

import torch
from datasets import Dataset
from transformers import AutoModelForImageTextToText, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from common.config.load import compose_config
from common.files import write_jsonl
from common.models.linear import use_fast_linears
from common.models.loading import load_codec
from tests.speed.prompts import our_prompts
from tests.variety import reward_by_ids

# The fastest in `make bench ARGS="--only batches"`. It still samples all at once.
MICRO_BATCH = 2


class Timer(TrainerCallback):
    def __init__(self):
        self.lines = []

    def on_step_begin(self, *_, **__):
        self.started = time.perf_counter()

    def on_step_end(self, *_, **__):
        self.lines.append({"time/step": time.perf_counter() - self.started})

    def on_log(self, *_, logs, **__):
        if "grad_norm" in logs:
            self.lines[-1]["grad_norm"] = logs["grad_norm"]
            self.lines[-1]["response/tokens"] = logs["completions/mean_length"]


def load_model(config, codec, **options):
    model = AutoModelForImageTextToText.from_pretrained(config.model.name, **options)
    for module in codec.family.vision_modules(model):
        module.requires_grad_(not config.model.freeze_vision)
    return model


def trainer_arguments(config, codec, model, micro_batch, **settings):
    """What makes it the same job as ours. `settings` say how to run it."""
    rollout = config.rollout
    rows = [
        {"prompt": [{"role": "user", "content": prompt.text}], "images": list(prompt.images)}
        for prompt in our_prompts(config, codec)
    ]
    sequences = rollout.questions * rollout.samples
    same_job = GRPOConfig(
        output_dir=config.output_dir,
        max_steps=config.train.steps,
        learning_rate=config.train.lr,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=sequences // micro_batch,
        num_generations=rollout.samples,
        max_completion_length=rollout.max_new_tokens,
        shuffle_dataset=False,
        beta=0.0,
        optim="adamw_torch_fused",
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        **settings,
    )
    return model, reward_by_ids, same_job, Dataset.from_list(rows), None, codec.family.processor


def main(overrides, micro_batch, onednn):
    config = compose_config(overrides)
    codec = load_codec(config.model.name, config.model, config.prompt)
    model, timer = load_model(config, codec, dtype=torch.float32), Timer()
    if onednn:
        use_fast_linears(model)
    arguments = trainer_arguments(
        config,
        codec,
        model,
        micro_batch,
        generation_kwargs={"min_new_tokens": config.rollout.min_new_tokens},
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
    )
    GRPOTrainer(*arguments, callbacks=[timer]).train()
    write_jsonl(Path(config.output_dir) / "metrics.jsonl", timer.lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--micro-batch", type=int, default=MICRO_BATCH)
    parser.add_argument("--onednn", action="store_true")
    main(**vars(parser.parse_args()))
