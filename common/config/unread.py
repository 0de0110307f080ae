"""Settings that a user has typed, and that the job would not read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields

from common.config.schema import AlgorithmConfig, Config
from common.config.sections.measures import JUDGED, chosen_measures
from common.config.sections.server import ServerConfig
from common.config.sections.task import MEASURING_TASKS, TaskConfig

_EVERYWHERE = ("task", "output_dir", "input", "logger", "experiment", "preset", "sweep")
_PROMPTS = (
    *("model.name", "model.max_pixels", "model.path", "model.family", "model.trust_remote_code"),
    *("dataset", "prompt", "rollout.max_prompt_tokens"),
)
_ASKING = (
    *_PROMPTS,
    *("model.dtype", "model.fused_kernels", "model.head_chunk_tokens", "engine"),
    *("parallel.name", "parallel.workers", "rollout.max_new_tokens", "reward.strict_answers"),
    *("seed", "train.warm_start.seed"),
)
# Training reads every section, and so does its plan.
_READ_BY = {
    "eval": (*_ASKING, "rollout.temperature", "rollout.top_p", "rollout.top_k"),
    "probe": (*_ASKING, "rollout.temperature", "rollout.min_new_tokens"),
    "faithfulness": (*_ASKING, "rollout.temperature", "reward.scs"),
    "check_measures": (
        *(*_ASKING, "rollout.temperature", "reward.scs", "model.freeze_vision"),
        *("train.warm_start", "train.max_grad_norm", "train.micro_batch_tokens"),
    ),
    "check": (*_PROMPTS, "train.eval_every"),
    "score": ("reward", "prompt"),
    "audit": ("seed",),
    "report": (),
}
TASK_KEYS = {
    "check": ("against",),
    "train": ("judge",),
    "eval": ("rotate_options", "samples", "server", "by"),
    "faithfulness": ("measures", "judge", "by"),
    "check_measures": ("measures", "judge", "steps", "needs_shapes"),
    "probe": ("ratios", "resamples", "study", "needs_shapes"),
    "audit": ("questions", "marks", "other_marks", "blind", "judge"),
    "report": ("baseline", "metric"),
    "plan": ("gpu_gb", "nodes", "images", "judge"),
}
_SAMPLING = (
    *("rollout.samples", "rollout.temperature", "rollout.min_new_tokens"),
    *("rollout.top_p", "rollout.top_k"),
)
_RL = (
    *(f"algorithm.{field.name}" for field in fields(AlgorithmConfig) if field.name != "name"),
    "train.rollout_epochs",
)
_LOCAL = (
    *("model.name", "model.path", "model.family", "model.trust_remote_code", "model.dtype"),
    *("model.fused_kernels", "model.head_chunk_tokens", "engine", "parallel"),
    *("rollout.max_prompt_tokens", "train.warm_start.seed"),
)
_LESSONS = ("batch_size", "lr", "shuffle_options", "kinds", "careless", "knows_anyway", "cache")

_Inert = tuple[Sequence[str], str]
"""Keys, and why they have no effect."""


def describe_unread(configs: Sequence[Config], overrides: Sequence[str]) -> list[str]:
    """A sentence for each reason. In a sweep, a key counts as read if any job reads it."""
    jobs = [(config, list(_inert(config))) for config in configs]
    by_reason: dict[str, list[str]] = {}
    for override in overrides:
        key = override.partition("=")[0].lstrip("+").partition("@")[0]
        is_referred_to = any(f"${{{key}}}" in other for other in overrides)
        reasons = [_why_unread(key, config, inert) for config, inert in jobs]
        if reasons and all(reasons) and not (is_referred_to or key.startswith("~")):
            by_reason.setdefault(str(reasons[0]), []).append(key)
    return [
        f"{', '.join(keys)} {'has' if len(keys) == 1 else 'have'} no effect, since {reason}."
        for reason, keys in by_reason.items()
    ]


def _why_unread(key: str, config: Config, inert: Sequence[_Inert]) -> str | None:
    reason = next((why for keys, why in inert if _is_under(key, keys)), None)
    if reason or (read := _READ_BY.get(config.task.name)) is None:
        return reason
    # A group's choice, such as model=tiny, counts by the key that names it.
    if _is_under(key, (*_EVERYWHERE, *read)) or f"{key}.name" in read:
        return None
    if key in ("rollout", "train") and any(_is_under(known, [key]) for known in read):
        return None
    return f"task={config.task.name} does not read such settings"


def _is_under(key: str, sections: Sequence[str]) -> bool:
    """A section that ends in a dot stands for the group's choice alone."""
    return any(f"{key}.".startswith(f"{section}.") or f"{key}." == section for section in sections)


def _inert(config: Config) -> Iterator[_Inert]:
    task = config.task.name
    own = ("name", *TASK_KEYS.get(task, ()))
    others = [f"task.{field.name}" for field in fields(TaskConfig) if field.name not in own]
    yield others, f"task={task} does not read such settings"
    if config.logger.name != "wandb":
        yield ("logger.project", "logger.group", "logger.job_type"), "the logger is not wandb"
    if config.engine.name != "vllm":
        yield ("engine.gpu_share",), "only engine=vllm reads it"
    for name in "judge", "server":
        if not getattr(config.task, name).url:
            keys = [f"task.{name}.{one.name}" for one in fields(ServerConfig) if one.name != "url"]
            yield keys, f"task.{name}.url is null"
    if task == "eval" and config.task.server.url:
        yield _LOCAL, "the model at task.server.url is asked, and none is loaded"
        yield ("task.server.max_tokens",), "rollout.max_new_tokens limits a served model"
    if task in MEASURING_TASKS:
        measures = chosen_measures(config.task.measures, config.task.judge)
        if "consistency" not in measures:
            yield ("reward.scs", "rollout.temperature"), "task.measures lacks consistency"
        switches = "reward.scs.cut", "reward.scs.count_own_answer", "reward.scs.correct_only"
        yield switches, "the measure consistency is SCS's plain term"
        if JUDGED not in measures:
            yield ("task.judge",), f"task.measures lacks {JUDGED}"
    if task == "eval":
        yield ("rollout.samples",), "task.samples sets the number of responses in task=eval"
    if task == "eval" and config.task.samples == 1:
        yield _SAMPLING, "task=eval takes one greedy response unless task.samples is above 1"
        if config.model.name != "tiny":
            yield ("seed",), "task=eval draws nothing at random"
    if config.model.name != "tiny" and not (config.task.trains and config.train.warm_start.steps):
        yield ("train.warm_start.seed",), "there is no warm start"
    if task == "score":
        yield ("reward.scs", "reward.alpha.consistency"), "task=score has no model to resample"
        scored = [
            f"reward.alpha.{name}" for name in {"grounding", "reliance"} - {*config.reward.custom}
        ]
        yield scored, "task=score has no model to score tokens"
        yield ("reward.alpha.overlong",), "task=score has no limit on a response's tokens"
        yield ("reward.ramp",), "task=score has no steps"
        chat = "prompt.system", "prompt.row_system", "prompt.template_options"
        yield chat, "task=score has no chat template"
    if not (task in ("train", "plan", "check") and config.train.eval_every):
        yield ("dataset.validation_sets",), "there is no training run that validates"
    if task in ("train", "score"):
        yield from _inert_in_reward(config)
    if task == "train":
        yield from _inert_in_training(config)


def _inert_in_reward(config: Config) -> Iterator[_Inert]:
    reward, weights = config.reward, config.reward.weights
    for name in (reward.terms | reward.custom).keys() - weights.keys():
        keys = [f"reward.{section}.{name}" for section in ("terms", "custom", "ramp")]
        yield keys, f"reward.alpha.{name} is 0"
    if "consistency" not in weights:
        yield ("reward.scs",), "reward.alpha.consistency is 0"
    elif "consistency" in reward.terms:
        for name, value in reward.settings_of("consistency").items():
            if value != getattr(reward.scs, name, value):
                yield (f"reward.scs.{name}",), f"reward.terms.consistency.{name} takes its place"
    if not weights.keys() & {"patterns", "alignment", "redundancy"}:
        yield ("reward.rlrr",), "no term of RLRR has a weight"
    if not reward.custom:
        yield ("reward.custom_messages",), "there is no reward.custom function"


def _inert_in_training(config: Config) -> Iterator[_Inert]:
    train, algorithm = config.train, config.algorithm
    if algorithm.supervised:
        rewards = [f"reward.{f.name}" for f in fields(config.reward) if f.name != "strict_answers"]
        keys = *_SAMPLING, *_RL, *rewards, "reward.", "train.max_logprob_gap"
        yield keys, "algorithm=sft samples and rewards nothing"
    if train.steps is not None:
        yield ("train.epochs",), "train.steps is set too"
    if not train.eval_every:
        keys = "train.eval_questions", "train.check_reasoning", "train.measures"
        details = "train.measure_questions", "train.eval_by", "train.check_samples"
        yield (*keys, *details), "train.eval_every is 0"
    if not train.check_reasoning:
        yield ("train.check_samples",), "train.check_reasoning is off"
    if not train.measures:
        yield ("train.measure_questions",), "train.measures is empty"
    if JUDGED not in train.measures:
        yield ("task.judge",), f"train.measures lacks {JUDGED}"
    if not train.warm_start.steps:
        yield [f"train.warm_start.{name}" for name in _LESSONS], "train.warm_start.steps is 0"
    if train.warmup == 1:
        yield ("train.schedule",), "train.warmup takes all the updates"
    yield from _inert_in_algorithm(config)
    if not config.model.lora.rank:
        yield ("model.lora.alpha",), "model.lora.rank is 0"


def _inert_in_algorithm(config: Config) -> Iterator[_Inert]:
    algorithm, kl, train = config.algorithm, config.algorithm.kl, config.train
    if not kl.coef:
        keys = [f"algorithm.kl.{name}" for name in ("estimator", "place", "times_ratio")]
        yield keys, "algorithm.kl.coef is 0"
    elif kl.place == "reward":
        yield ("algorithm.kl.times_ratio",), "algorithm.kl.place is not loss"
    elif kl.estimator != "k3":
        yield ("algorithm.kl.estimator",), "a KL in the loss is always k3"
    if not algorithm.dynamic_sampling.term:
        yield ("algorithm.dynamic_sampling.max_rounds",), "algorithm.dynamic_sampling.term is null"
    clips = "algorithm.clip", "algorithm.clip_high"
    is_whole = (train.batch_size or math.inf) >= config.rollout.questions * config.rollout.samples
    if "loss" in algorithm.users_functions:
        yield clips, "algorithm.loss is a function of your own"
    elif is_whole and train.rollout_epochs == 1:
        yield clips, "a step has one update without train.batch_size or train.rollout_epochs"
    elif algorithm.loss == "cispo" and algorithm.clip_high:
        yield ("algorithm.clip",), "cispo reads only algorithm.clip_high"
