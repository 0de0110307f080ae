"""The settings that would help a run that has run out of memory."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from common.config.schema import Config, ModelPath
from common.config.sections.task import ASKING_TASKS
from common.memory.shortage import Kind, OutOfMemory, Phase, memory_for

HEAD_CHUNK = "model.head_chunk_tokens"
PASSES: tuple[Phase, ...] = ("the warm start", "an update")
SAMPLING: tuple[Phase, ...] = ("sampling", "computing rewards", "validation")


@contextmanager
def needing_memory(config: Config, path: ModelPath | None = None) -> Iterator[None]:
    """Adds advice. The innermost config counts, since it has the sizes that were fitted.

    `path` is the one that the run has settled on.
    """
    try:
        with memory_for("loading"):
            yield
    except OutOfMemory as shortage:
        shortage.advice = shortage.advice or advise(shortage, config, path)
        raise


def advise(shortage: OutOfMemory, config: Config, path: ModelPath | None = None) -> str:
    if config.task.name not in ("train", *ASKING_TASKS):
        return "Close other programs, or use a machine with more memory."
    kind, phase = shortage.kind, shortage.phase or "loading"
    if kind == "share_too_small":
        resumable = [f"a larger {_setting(config, 'engine.gpu_share')}"]
        anew = _smaller(config, "rollout.max_new_tokens", "rollout.max_prompt_tokens")
    elif kind == "host" and _has_gpu():
        resumable, anew = _for_the_host(config)
    else:
        resumable = [*_sizes(config, kind, phase), *_layout(config, kind, phase)]
        anew = list(_lighter_run(config, kind, phase))
    folder = shlex.quote(f"output_dir={config.output_dir}")
    lines = [
        *_listed(f"To go on, repeat the command with {folder} and any of:", resumable),
        *_listed("These save memory too, but need a new run:", anew),
    ]
    if config.task.name == "train":
        # A plan would take the family to pass the probe that it has just failed.
        general = " model.path=general" * (path == "general" and config.model.path == "auto")
        lines.append(f"The same command with task=plan{general} says what fits.")
    return "\n".join(lines)


def _sizes(config: Config, kind: Kind, phase: Phase) -> Iterator[str]:
    if phase in PASSES:
        yield from _smaller(config, "train.micro_batch_tokens", HEAD_CHUNK)
        if not config.model.gradient_checkpointing:
            yield "model.gradient_checkpointing=true"
    elif config.engine.name == "vllm":
        # On a CPU, vLLM's cache is sized in tokens.
        yield from _smaller(config, "engine.batch_tokens" if kind == "host" else "engine.gpu_share")
    elif phase in SAMPLING:
        yield from _smaller(config, "engine.batch_tokens")


def _layout(config: Config, kind: Kind, phase: Phase) -> Iterator[str]:
    """On a CPU, the workers and an offloaded optimizer all share one memory."""
    if config.parallel.name == "single" or not _may_shard(config, kind, phase):
        return
    if not config.parallel.offload_optimizer:
        yield "parallel.offload_optimizer=true"
    yield f"more GPUs, with a larger {_setting(config, 'parallel.workers')}"


def _lighter_run(config: Config, kind: Kind, phase: Phase) -> Iterator[str]:
    model, trains = config.model, config.task.name == "train"
    # The warm start trains whole weights on one worker, whatever RL does afterwards.
    if trains and not model.lora.rank and phase != "the warm start":
        yield "LoRA, such as model.lora.rank=16"
    if trains and not model.freeze_vision:
        yield "model.freeze_vision=true"
    if config.parallel.name != "zero3" and _may_shard(config, kind, phase):
        yield "parallel=zero3, on several GPUs"
    if model.dtype != "bfloat16":
        yield "model.dtype=bfloat16"
    if phase in SAMPLING or (phase == "an update" and not config.algorithm.supervised):
        yield from _smaller(config, "rollout.max_new_tokens")
    yield "a smaller model" if phase in ("loading", "saving") else _smaller_images(config)


def _for_the_host(config: Config) -> tuple[list[str], list[str]]:
    resumable = ["parallel.offload_optimizer=false"] * config.parallel.offload_optimizer
    if config.parallel.name != "single" or (config.parallel.workers or 1) > 1:
        resumable.append(f"a smaller {_setting(config, 'parallel.workers')} on each machine")
    resumable.append("more memory for the job")
    fewer = _smaller(config, "rollout.questions") if config.task.name == "train" else []
    return resumable, [*fewer, _smaller_images(config)]


def _may_shard(config: Config, kind: Kind, phase: Phase) -> bool:
    return config.task.name == "train" and kind != "host" and phase != "the warm start"


def _smaller_images(config: Config) -> str:
    return _smaller(config, "model.max_pixels")[0]


def _smaller(config: Config, *keys: str) -> list[str]:
    return [f"a smaller {_setting(config, key)}" for key in keys]


def _setting(config: Config, key: str) -> str:
    section, _, name = key.partition(".")
    value = getattr(getattr(config, section), name, None)
    return key if value is None else f"{key} (now {value})"


def _listed(heading: str, items: list[str]) -> list[str]:
    return [heading, *(f"  - {item}" for item in items)] if items else []


def _has_gpu() -> bool:
    """Importing torch now could run out of memory again."""
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.cuda.is_initialized())
