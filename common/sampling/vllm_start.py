"""Starts a vLLM engine in this process, with weights that are yet to come."""

import os
from pathlib import Path
from typing import Any

import torch

from common.config.parts import VllmSettings
from common.errors import UserError
from common.memory.shortage import as_shortage
from common.models.policy import Policy

# The size of vLLM's logit_bias. More would raise in the middle of a step.
MOST_BANNED = 1024
# Their activations come out of vLLM's share. It would take up to four times as many.
TOKENS_A_PASS = 4096


def start_llm(folder: Path, policy: Policy, config: VllmSettings, max_images: int) -> Any:
    if len(policy.banned_ids) > MOST_BANNED:
        raise UserError(
            f"model.name={config.model.name} has {len(policy.banned_ids)} tokens that a response "
            f"must not hold, and vLLM can ban {MOST_BANNED}. Use engine=transformers."
        )
    set_environment(in_group=config.parallel.name != "single")
    from vllm import LLM
    from vllm.platforms import current_platform

    on_gpu = policy.device.type == "cuda"
    if not on_gpu and not current_platform.is_cpu():
        raise UserError(
            "engine=vllm needs a GPU, or the CPU kernels that `make setup` builds in a checkout. "
            "Use engine=transformers."
        )
    if on_gpu:
        # NCCL and cuBLAS allocate as vLLM starts, and cannot take what torch keeps for later.
        torch.cuda.empty_cache()
    options = engine_options(policy, config, max_images, on_gpu)
    try:
        llm = LLM(str(folder), **options)
    except ValueError as error:
        if as_shortage(error):
            raise
        raise UserError(
            f"vLLM refuses model.name={config.model.name} with these settings. "
            f"Use engine=transformers, unless its reason shows another way: {error}"
        ) from error
    if max_images and not on_gpu and llm.model_config.is_mm_prefix_lm:
        raise UserError(
            f"model.name={config.model.name} attends both ways within an image, which vLLM does "
            "not do on a CPU. Use engine=transformers."
        )
    return llm


def set_environment(in_group: bool) -> None:
    """Before vLLM is imported."""
    # In our process, a sync can hand it tensors directly.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")
    # It serves no seeded request, and would only be compiled at the start.
    os.environ.setdefault("VLLM_USE_FLASHINFER_SAMPLER", "0")
    if not in_group:
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")


def engine_options(
    policy: Policy, config: VllmSettings, max_images: int, on_gpu: bool
) -> dict[str, Any]:
    length = config.rollout.max_prompt_tokens + config.rollout.max_new_tokens
    text = policy.model.config.get_text_config()
    length = min(length, getattr(text, "max_position_embeddings", length))
    options: dict[str, Any] = {
        "load_format": "dummy",
        "dtype": config.model.dtype,
        "max_model_len": length,
        "generation_config": "vllm",
        "logprobs_mode": "processed_logprobs",
        "enable_prefix_caching": True,
        # It would cap torch's memory for the whole process, even while the engine sleeps.
        "enable_extensible_kv_cache": False,
        "seed": 0,
        "trust_remote_code": config.model.trust_remote_code,
    }
    if on_gpu:
        options.update(
            enable_sleep_mode=True,
            gpu_memory_utilization=config.engine.gpu_share,
            max_num_batched_tokens=TOKENS_A_PASS,
        )
    else:
        tokens = max(config.engine.batch_tokens, 2 * length)
        cache_bytes = tokens * policy.cache_bytes_per_token()
        options.update(
            enforce_eager=True, skip_mm_profiling=True, kv_cache_memory_bytes=cache_bytes
        )
    if policy.codec.family.sees_images:
        options.update(limit_mm_per_prompt={"image": max(1, max_images), "video": 0})
    if config.parallel.name != "single":
        options.update(distributed_executor_backend="external_launcher")
    return options
