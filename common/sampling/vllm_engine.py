"""Samples with a vLLM engine that lives in the worker's own process."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from common.config.schema import Config
from common.errors import UserError
from common.models.loading import save_without_weights
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.models.weights import plain_weights
from common.parallel.world import keep_until_parting
from common.sampling.sampler import STOP_TEXT, Completion, Request, Start

# Bounds the noisy images that are in memory at once.
PROMPTS_AT_A_TIME = 256
BANNED = -1e9


class VllmSampler:
    def __init__(self, policy: Policy, config: Config, max_images: int) -> None:
        self._policy = policy
        self._on_gpu = policy.device.type == "cuda"
        # vLLM builds its model and processor from this folder, so it has our image settings. The
        # weights come from `wake` alone.
        self._folder = tempfile.TemporaryDirectory(prefix="faithful-rl-vllm-")
        save_without_weights(policy, Path(self._folder.name))
        self._llm = _start_engine(self._folder.name, policy, config, max_images)
        if config.parallel.name != "single":
            # When it is garbage-collected, it destroys the workers' process groups.
            keep_until_parting(self._llm)
        self._awake = True
        self.sleep()

    def decode(self, ids: Sequence[int]) -> str:
        return self._policy.codec.decode(ids)

    def sleep(self) -> None:
        if self._awake and self._on_gpu:
            # Level 2 drops the weights, which are about to change, instead of keeping a copy.
            self._llm.sleep(level=2)
        self._awake = False

    def wake(self) -> None:
        if self._awake:
            return
        if self._on_gpu:
            torch.cuda.empty_cache()
            self._llm.wake_up(tags=["weights"])
        self.sync()
        if self._on_gpu:
            torch.cuda.empty_cache()
            self._llm.wake_up(tags=["kv_cache"])
        self._awake = True

    def sync(self) -> None:
        self._llm.apply_model(self._load_weights)
        # Cached prefixes and image embeddings come from the old weights.
        if not self._llm.reset_prefix_cache():
            raise RuntimeError("vLLM kept its prefix cache after the weights changed.")
        self._llm.llm_engine.reset_encoder_cache()

    def sample(self, requests: Iterable[Request], decoding: Decoding) -> list[list[Completion]]:
        remaining, completions = iter(requests), []
        while batch := list(islice(remaining, PROMPTS_AT_A_TIME)):
            # A request for each start: vLLM's own n gives child i the seed + i.
            inputs = [one for request in batch for one in self._inputs(request)]
            settings = [self._settings(s, decoding) for request in batch for s in request.starts]
            outputs = iter(self._llm.generate(inputs, settings, use_tqdm=False))
            completions += [
                [_completion(next(outputs), request, start) for start in request.starts]
                for request in batch
            ]
        return completions

    def _load_weights(self, model: Any) -> None:
        loaded = model.load_weights(plain_weights(self._policy))
        if missed := sorted({name for name, _ in model.named_parameters()} - set(loaded)):
            raise RuntimeError(f"The sync left out {len(missed)} of vLLM's weights: {missed[:5]}")

    def _inputs(self, request: Request) -> list[dict[str, object]]:
        images = list(request.prompt.images)
        # With bare placeholders, since vLLM would expand expanded ones again.
        ids = self._policy.codec.chat_ids(request.prompt.text, len(images))
        media = {"multi_modal_data": {"image": images}} if images else {}
        return [{"prompt_token_ids": [*ids, *start.prefix], **media} for start in request.starts]

    def _settings(self, start: Start, decoding: Decoding) -> Any:
        from vllm import SamplingParams

        return SamplingParams(
            seed=start.seed,
            temperature=0.0 if decoding.greedy else decoding.temperature,
            max_tokens=decoding.max_new_tokens - len(start.prefix),
            min_tokens=max(0, decoding.min_new_tokens - len(start.prefix)),
            stop=[STOP_TEXT],
            stop_token_ids=sorted(self._policy.codec.stop_ids),
            skip_special_tokens=False,
            logit_bias=dict.fromkeys(self._policy.banned_ids, BANNED) or None,
            logprobs=0,
        )


def _completion(output: Any, request: Request, start: Start) -> Completion:
    if tuple(output.prompt_token_ids) != request.prompt.ids + start.prefix:
        raise RuntimeError("vLLM expanded a prompt to other tokens than the trainer's.")
    (result,) = output.outputs
    ids = tuple(result.token_ids)
    logprobs = tuple(step[token].logprob for token, step in zip(ids, result.logprobs, strict=True))
    return Completion(ids, logprobs, cut_off=result.finish_reason == "length")


def _start_engine(folder: str, policy: Policy, config: Config, max_images: int) -> Any:
    in_group = config.parallel.name != "single"
    # vLLM reads these while it is imported. In our process, a sync can hand it tensors directly.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    if not in_group:
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    from vllm import LLM
    from vllm.platforms import current_platform

    if policy.device.type == "cpu" and not current_platform.is_cpu():
        raise UserError(
            "engine=vllm needs a GPU, or the CPU kernels that `make setup` builds in a checkout. "
            "Use engine=transformers."
        )
    length = min(
        config.rollout.max_prompt_tokens + config.rollout.max_new_tokens,
        policy.model.config.get_text_config().max_position_embeddings,
    )
    options: dict[str, Any] = {}
    if policy.device.type == "cuda":
        options.update(enable_sleep_mode=True, gpu_memory_utilization=config.engine.gpu_share)
    else:
        tokens = max(config.engine.batch_tokens, 2 * length)
        cache_bytes = tokens * policy.cache_bytes_per_token()
        options.update(
            enforce_eager=True, skip_mm_profiling=True, kv_cache_memory_bytes=cache_bytes
        )
    if policy.codec.family.sees_images:
        options.update(limit_mm_per_prompt={"image": max(1, max_images), "video": 0})
    if in_group:
        options.update(distributed_executor_backend="external_launcher")
    return LLM(
        folder,
        load_format="dummy",
        dtype=config.model.dtype,
        max_model_len=length,
        generation_config="vllm",
        logprobs_mode="processed_logprobs",
        enable_prefix_caching=True,
        seed=0,
        **options,
    )
