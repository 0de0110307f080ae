"""A training run's plan, as summary.json has it and as it is printed."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from common.config.keys import with_values
from common.config.schema import Config
from common.errors import UserError
from common.importing import describe_error
from common.models.stand_in import read_architecture
from common.planning.advice import ways_to_fit
from common.planning.card import DEFAULT_GB, GB, Card, card_found
from common.planning.fitting import sizes_in_use
from common.planning.needs import checkpoint_bytes, count_work, disk_bytes, host_bytes
from common.planning.planner import Planner

USUAL_GPUS = 8


def plan_run(config: Config) -> dict[str, Any]:
    architecture = read_architecture(config.model.name, config.model)
    try:
        return _count(architecture, config)
    except UserError:
        raise
    except Exception as error:  # Any model's code may do what tensors without values cannot.
        raise UserError(
            f"model.name={config.model.name} cannot be counted without its weights: "
            f"{describe_error(error).rstrip('.')}. It may still be trained, with sizes that you "
            "set yourself, such as train.micro_batch_tokens and engine.batch_tokens."
        ) from error


def _count(architecture: Any, config: Config) -> dict[str, Any]:
    task, parallel = config.task, config.parallel
    card = Card(task.gpu_gb) if task.gpu_gb else card_found() or Card(DEFAULT_GB)
    here = parallel.workers or torch.cuda.device_count() or USUAL_GPUS
    config = with_values(config, {"parallel.workers": 1 if parallel.name == "single" else here})
    workers = (config.parallel.workers or 1) * task.nodes
    planner = Planner(architecture, card, task.images)
    fitted = planner.fitted(config, workers)
    phases, rehearsal = planner.phases(fitted, workers), planner.rehearsal(fitted)
    sampling, update, weights = phases.sampling.total, phases.update.total, rehearsal.weights
    return {
        "path": rehearsal.policy.codec.path,
        "card_gb": card.gb,
        "gpus": workers,
        "parameters": weights.total,
        "trained_parameters": weights.trained,
        "images": len(rehearsal.prompt.images),
        "gpu_gb": {
            "sampling": sampling / GB,
            "update": update / GB,
            "peak": max(sampling, update) / GB,
        },
        "host_gb": host_bytes(fitted, rehearsal, workers) / GB,
        "checkpoint_gb": checkpoint_bytes(fitted, weights) / GB,
        "disk_gb": disk_bytes(fitted, weights) / GB,
        "micro_batch_tokens": fitted.train.micro_batch_tokens,
        "sizes": sizes_in_use(fitted),
        **asdict(count_work(fitted, rehearsal, workers)),
        "fits": (fits := phases.fit(card)),
        "starves_vllm": phases.starves_vllm,
        "ways_to_fit": [] if fits else list(map(asdict, ways_to_fit(planner, config))),
    }


def describe_plan(plan: Mapping[str, Any], config: Config) -> str:
    gpu, rollout = plan["gpu_gb"], config.rollout
    sizes = " ".join(f"{key}={value}" for key, value in plan["sizes"].items())
    lines = [
        f"{config.model.name} has {plan['parameters'] / 1e6:,.1f}M weights, and "
        f"{plan['trained_parameters'] / 1e6:,.1f}M are trained, in {config.model.dtype}.",
        f"Counted for {plan['gpus']} x {plan['card_gb']:.0f} GB with parallel="
        f"{config.parallel.name} and engine={config.engine.name}, at the limits: prompts of "
        f"{rollout.max_prompt_tokens:,} tokens (images: {plan['images']}), and responses of "
        f"{rollout.max_new_tokens:,}.",
        _path_counted(plan["path"], config),
        "",
        f"  Each GPU, sampling  {gpu['sampling']:7.1f} GB",
        f"  Each GPU, updating  {gpu['update']:7.1f} GB",
        f"  Host memory         {plan['host_gb']:7.1f} GB",
        f"  A checkpoint        {plan['checkpoint_gb']:7.1f} GB",
        f"  Disk, at most       {plan['disk_gb']:7.1f} GB",
        "",
        f"Sizes: {sizes}",
        f"An update, on each GPU: {plan['tokens']:,} tokens and {plan['operations']:,} operations "
        f"(micro-batches: {plan['micro_batches']}). An H100 takes at least "
        f"{plan['floor_seconds']:.2f} s, which is at most {plan['share_of_peak']:.0%} of its peak.",
        "",
    ]
    return "\n".join([*lines, *_verdict(plan)])


def _path_counted(path: str, config: Config) -> str:
    if config.model.path != "auto":
        return f"It takes the {path} path, as model.path says."
    if path == "general":
        return "It takes the general path, since its type has no shared one."
    return "It takes the shared path, unless that fails the probe as the model loads."


def _verdict(plan: Mapping[str, Any]) -> list[str]:
    if plan["fits"]:
        return [f"It fits {plan['card_gb']:.0f} GB."]
    if plan["starves_vllm"]:
        why = ": engine.gpu_share leaves vLLM too little for its weights and a cache"
    else:
        is_close = plan["gpu_gb"]["peak"] <= plan["card_gb"]
        why = " with room for CUDA itself and for gaps between tensors" * is_close
    refusal = f"It does not fit {plan['card_gb']:.0f} GB{why}."
    if not plan["ways_to_fit"]:
        return [
            f"{refusal} Nor does it with LoRA, an offloaded optimizer or eight GPUs. Take a "
            "smaller model, or lower rollout.max_new_tokens and rollout.max_prompt_tokens."
        ]
    ways = [
        f"  {' '.join(way['overrides'])}  # host memory {way['host_gb']:.0f} GB"
        for way in plan["ways_to_fit"]
    ]
    return [f"{refusal} It would with {'this' if len(ways) == 1 else 'any one of these'}:", *ways]
