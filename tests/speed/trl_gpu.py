"""TRL's GRPOTrainer as a GPU runs it best, with its phases and its memory in metrics.jsonl."""

import argparse
import sys
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
from transformers.utils import is_flash_attn_2_available
from trl.import_utils import is_liger_kernel_available

from common.config.load import compose_config
from common.files import write_jsonl
from common.models.loading import load_codec
from common.sampling.torch_settings import avoid_cudnn_attention, cpu_threads
from common.sampling.vllm_start import set_environment

ON_GPU = torch.cuda.is_available()


def sleeping_bytes():
    """What torch counts as allocated although a sleeping vLLM has given it back to the card."""
    module = sys.modules.get("vllm.device_allocator.cumem")
    if not (allocator := module and module.CuMemAllocator.instance):
        return 0
    asleep = {address for address, data in allocator.pointer_to_data.items() if data.is_asleep}
    segments = torch.cuda.memory_snapshot() if asleep else []
    return sum(segment["allocated_size"] for segment in segments if segment["address"] in asleep)


class Phases:
    """Shares out a step's seconds, each to the innermost phase that is open."""

    def __init__(self):
        self.seconds, self.peak_bytes = Counter(), 0
        self._open, self._since = ["update"], time.perf_counter()

    @contextmanager
    def phase(self, name):
        self.settle()
        self._open.append(name)
        yield
        self.settle()
        self._open.pop()

    def watch(self, owner, method, name):
        setattr(owner, method, self.phase(name)(getattr(owner, method)))

    def settle(self):
        if ON_GPU:
            torch.cuda.synchronize()
            in_use = torch.cuda.max_memory_allocated() - sleeping_bytes()
            self.peak_bytes = max(self.peak_bytes, in_use)
            torch.cuda.reset_peak_memory_stats()
        now = time.perf_counter()
        self.seconds[f"time/{self._open[-1]}"] += now - self._since
        self._since = now


def fixed_length(config, codec, model, use_vllm):
    """With our bans too, since a random model samples every token sooner or later."""
    unspellable = range(len(codec.tokenizer), model.config.get_text_config().vocab_size)
    banned, tokens = [*codec.family.vision_token_ids(), *unspellable], config.rollout.min_new_tokens
    if use_vllm:
        return {"min_tokens": tokens, "logit_bias": dict.fromkeys(banned, -100)}
    return {"min_new_tokens": tokens, "suppress_tokens": banned}


def expand_images_once(generation, image_token_id):
    """TRL hands vLLM expanded image tokens, which vLLM expands again: a longer and wrong prompt."""
    generate = generation.generate

    def bare(ids):
        pairs = pairwise([None, *ids])
        return [token for before, token in pairs if not before == token == image_token_id]

    generation.generate = lambda prompts, **rest: generate(list(map(bare, prompts)), **rest)


def main(overrides, weights, micro_batch, checkpointing, vllm):
    set_environment(in_group=False)
    # These import vLLM, which reads its environment then.
    from trl import GRPOTrainer
    from trl.generation import vllm_generation

    from tests.speed.trl_steps import Timer, load_model, trainer_arguments

    class PhaseTimer(Timer):
        def on_step_begin(self, *arguments, **options):
            phases.settle()
            phases.seconds.clear()
            super().on_step_begin(*arguments, **options)

        def on_step_end(self, *arguments, **options):
            phases.settle()
            super().on_step_end(*arguments, **options)
            self.lines[-1] |= phases.seconds
            if ON_GPU:
                self.lines[-1]["memory/peak_gb"] = phases.peak_bytes / 1e9

    if vllm != "off" and not ON_GPU:
        # For the toy. It would compile for minutes, and take 30% of the host's memory.
        modest = {"enforce_eager": True, "skip_mm_profiling": True, "kv_cache_memory_bytes": 10**8}
        vllm_generation.LLM = partial(vllm_generation.LLM, **modest)
    config = compose_config(overrides)
    codec = load_codec(config.model.name, config.model, config.prompt)
    attention = "flash_attention_2" if is_flash_attn_2_available() else "sdpa"
    model = load_model(config, codec, dtype=weights, attn_implementation=attention)
    # TRL would otherwise pad to multiples of 128 on an H100, to spare cuDNN its plans.
    avoid_cudnn_attention()
    arguments = trainer_arguments(
        config,
        codec,
        model,
        micro_batch,
        generation_kwargs=fixed_length(config, codec, model, vllm != "off"),
        bf16=True,
        use_cpu=not ON_GPU,
        gradient_checkpointing=checkpointing,
        pad_to_multiple_of=None,
        use_liger_kernel=ON_GPU and is_liger_kernel_available(),
        use_vllm=vllm != "off",
        vllm_mode="colocate",
        # By token, like ours. Its default can mask every long response, and leave no gradient.
        vllm_importance_sampling_mode="token_truncate",
        vllm_enable_sleep_mode=vllm == "sleeps",
        vllm_max_model_length=config.rollout.max_prompt_tokens + config.rollout.max_new_tokens,
    )
    phases, timer = Phases(), PhaseTimer()
    # vLLM would leave it one thread for its images.
    with cpu_threads(torch.get_num_threads()):
        trainer = GRPOTrainer(*arguments, callbacks=[timer])
    phases.watch(trainer, "_generate", "rollout")
    phases.watch(trainer, "_calculate_rewards", "reward")
    if vllm != "off":
        expand_images_once(trainer.vllm_generation, codec.family.image_token_id)
        phases.watch(trainer.vllm_generation, "sync_weights", "sync")
        # So that what the engine holds while it samples is counted before it sleeps.
        phases.watch(trainer.vllm_generation.llm, "generate", "rollout")
    trainer.train()
    write_jsonl(Path(config.output_dir) / "metrics.jsonl", timer.lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--weights", choices=("float32", "bfloat16"), required=True)
    parser.add_argument("--micro-batch", type=int, required=True)
    parser.add_argument("--checkpointing", action=argparse.BooleanOptionalAction, required=True)
    parser.add_argument("--vllm", choices=("off", "sleeps", "awake"), required=True)
    main(**vars(parser.parse_args()))
