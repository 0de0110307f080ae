"""TRL's GRPOTrainer on the job that these overrides describe. It writes metrics.jsonl as we do."""

import sys
import time
from pathlib import Path

import torch
from datasets import Dataset
from transformers import AutoModelForImageTextToText, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from common.config.load import compose_config
from common.data.datasets import load_dataset
from common.models.loading import load_codec
from common.tracking.files import write_jsonl
from common.training.schedule import questions_of_step
from tests.speed.variety import by_ids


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


def our_prompts(config, codec):
    """The questions that our own run asks, in its order and with its images."""
    questions, per_step = load_dataset(config.dataset, 0).train, config.rollout.questions
    for step in range(1, config.train.steps + 1):
        for number in questions_of_step(step, len(questions), per_step, config.seed):
            yield codec.prompt(questions[number])


def main(overrides):
    config = compose_config(overrides)
    rollout, codec = config.rollout, load_codec(config.model.name, config.model, config.prompt)
    model = AutoModelForImageTextToText.from_pretrained(config.model.name, dtype=torch.float32)
    for module in codec.family.vision_modules(model):
        module.requires_grad_(not config.model.freeze_vision)
    rows = [
        {"prompt": [{"role": "user", "content": prompt.text}], "images": list(prompt.images)}
        for prompt in our_prompts(config, codec)
    ]
    settings = GRPOConfig(
        output_dir=config.output_dir,
        max_steps=config.train.steps,
        learning_rate=config.train.lr,
        per_device_train_batch_size=rollout.questions * rollout.samples,
        num_generations=rollout.samples,
        max_completion_length=rollout.max_new_tokens,
        generation_kwargs={"min_new_tokens": rollout.min_new_tokens},
        shuffle_dataset=False,
        beta=0.0,
        gradient_checkpointing=False,
        optim="adamw_torch_fused",
        bf16=config.model.dtype == "bfloat16",
        use_cpu=not torch.cuda.is_available(),
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    timer, processor = Timer(), codec.family.processor
    GRPOTrainer(
        model, by_ids, settings, Dataset.from_list(rows), None, processor, callbacks=[timer]
    ).train()
    write_jsonl(Path(config.output_dir) / "metrics.jsonl", timer.lines)


if __name__ == "__main__":
    main(sys.argv[1:])
