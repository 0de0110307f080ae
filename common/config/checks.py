"""Settings that have the right types and still cannot work."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from common.config.schema import BUILT_IN, Config, ParallelConfig
from common.config.sections.dataset import against_problems, dataset_problems
from common.config.sections.logger import logger_problems
from common.config.sections.measures import chosen_measures, measure_problems
from common.config.sections.reward import reward_problems
from common.config.sections.server import server_problems
from common.config.sections.task import ASKING_TASKS, MEASURING_TASKS, input_problems
from common.config.sections.validation import set_problems
from common.formats import ADAPTER_FILE


def find_problems(config: Config) -> Iterator[str]:
    task = config.task.name
    yield from input_problems(task, config.inputs)
    yield from logger_problems(config.logger, task)
    if task == "plan":
        # It may be asked on a machine that has neither the extras nor the data.
        yield from _parallel_problems(config.parallel, trains=True)
        yield from _model_problems(config.model.name, takes_adapter=False)
        if config.task.nodes > 1 and config.parallel.name == "single":
            yield f"task.nodes={config.task.nodes} needs parallel=zero2 or parallel=zero3."
    if task in ("train", "score"):
        yield from reward_problems(config.reward)
    is_served = task == "eval" and bool(config.task.server.url)
    if task in ("train", *ASKING_TASKS) and not is_served:
        yield from _missing_extras(config)
        yield from _parallel_problems(config.parallel, trains=task == "train")
    if task in ("train", "check", *ASKING_TASKS):
        if not is_served:
            takes_adapter = task in ASKING_TASKS and task != "check_measures"
            yield from _model_problems(config.model.name, takes_adapter)
        yield from dataset_problems(config.dataset)
        yield from against_problems(config.task.against)
    if task in ("train", "check") and config.train.eval_every:
        yield from set_problems(config.dataset)
    reinforces = config.task.trains and not config.algorithm.supervised
    if task in ("probe", *MEASURING_TASKS) or config.task.samples > 1 or reinforces:
        yield from _sampling_problems(config)
    if reinforces:
        yield from _rollout_problems(config)
        yield from _algorithm_problems(config)
    yield from _lab_problems(config)
    yield from _faithfulness_problems(config)
    yield from server_problems("task.server", config.task.server)
    yield from server_problems("task.judge", config.task.judge)


def _faithfulness_problems(config: Config) -> Iterator[str]:
    task, key, listed = config.task, "train.measures", config.train.measures
    if task.name in MEASURING_TASKS:
        if config.inputs and "LOCAL_RANK" in os.environ:
            yield (
                "input=RUN asks two models in turn, and torchrun's workers serve one. Use "
                "parallel.workers, or measure each by model.name and compare with task=report."
            )
        key, listed = "task.measures", chosen_measures(task.measures, task.judge)
    elif task.name != "train":
        return
    yield from measure_problems(key, listed, task.judge)
    if "consistency" in listed and config.reward.scs.resamples < 2:
        yield "reward.scs.resamples=1 leaves `consistency` nothing to agree. Use 2 or more."


def _lab_problems(config: Config) -> Iterator[str]:
    trains, dataset = config.task.name == "train", config.dataset.name
    if dataset != "shapes" and config.task.needs_shapes:
        yield f"This task checks claims about dataset=shapes, and cannot read dataset={dataset}."
    if dataset != "shapes" and trains and config.train.check_reasoning:
        yield f"train.check_reasoning needs dataset=shapes. For dataset={dataset}, turn it off."
    checks_measures, settings = config.task.name == "check_measures", config.train.warm_start
    if checks_measures and (config.engine.name == "vllm" or "LOCAL_RANK" in os.environ):
        yield (
            "task=check_measures trains and asks five small models in turn, which neither vLLM "
            "nor torchrun's workers can. Start it plainly, with engine=transformers."
        )
    is_warmed = (trains or checks_measures) and settings.steps
    if is_warmed and settings.cache and config.model.name != "tiny":
        yield "train.warm_start.cache keeps only model=tiny. Set it to false."


def _missing_extras(config: Config) -> Iterator[str]:
    is_sharded = config.task.name == "train" and config.parallel.name != "single"
    for is_needed, setting, extra in (
        (config.engine.name == "vllm", "engine=vllm", "vllm"),
        (is_sharded, f"parallel={config.parallel.name}", "deepspeed"),
    ):
        if is_needed and find_spec(extra) is None:
            yield (
                f"{setting} needs the `{extra}` extra, which is for Linux only. In the checkout, "
                f"run `make setup` or `pip install '.[{extra}]'`."
            )


def _parallel_problems(parallel: ParallelConfig, trains: bool) -> Iterator[str]:
    under_torchrun = "LOCAL_RANK" in os.environ
    started = int(os.environ.get("LOCAL_WORLD_SIZE", parallel.workers or 1))
    if trains and parallel.name == "single":
        if (parallel.workers or 1) > 1 or parallel.offload_optimizer:
            yield "parallel.workers and .offload_optimizer need parallel=zero2 or parallel=zero3."
        if under_torchrun and int(os.environ.get("WORLD_SIZE", 1)) > 1:
            yield "torchrun started several workers. Add parallel=zero2 or parallel=zero3."
    elif under_torchrun and parallel.workers not in (None, started):
        yield f"parallel.workers={parallel.workers}, but torchrun started {started}. Leave it out."


def _model_problems(name: str, takes_adapter: bool) -> Iterator[str]:
    path = Path(name).expanduser()
    if takes_adapter and (path / ADAPTER_FILE).is_file():
        return
    # A hub id is OWNER/NAME, so anything else with a slash can only mean a folder.
    is_local = path.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1
    is_local |= (path.parent / "config.yaml").is_file()
    if name != "tiny" and is_local and not (path / "config.json").is_file():
        yield (
            f"model.name={name} is not a folder with a config.json. "
            "Give a hub id or a model's folder, such as a run's final/."
        )


def _sampling_problems(config: Config) -> Iterator[str]:
    rollout = config.rollout
    if config.engine.name == "vllm" and not 0.01 <= rollout.temperature <= 2:
        yield f"rollout.temperature={rollout.temperature} is outside vLLM's range. Use 0.01 to 2."
    if rollout.min_new_tokens > rollout.max_new_tokens:
        yield (
            f"rollout.min_new_tokens={rollout.min_new_tokens} is above "
            f"rollout.max_new_tokens={rollout.max_new_tokens}. Lower the one or raise the other."
        )


def _rollout_problems(config: Config) -> Iterator[str]:
    rollout, batch_size = config.rollout, config.train.batch_size
    # A user's baseline may compare questions with each other.
    needs_group = config.algorithm.baseline in set(BUILT_IN["baseline"]) - {"none"}
    if rollout.samples == 1 and (needs_group or config.algorithm.dynamic_sampling.term):
        yield (
            f"rollout.samples=1 gives algorithm={config.algorithm.name} no group to compare with. "
            "Use 2 or more, or algorithm=reinforce_pp."
        )
    elif rollout.questions * rollout.samples == 1 and config.algorithm.whiten:
        yield (
            "rollout.questions=1 with rollout.samples=1 is one response per step, "
            "whose reward whitening removes. Raise either."
        )
    if rollout.top_k == 1:
        yield "rollout.top_k=1 leaves no choice to learn from. Use 2 or more, or 0 for no limit."
    splits_rollout = batch_size is not None and batch_size < rollout.questions * rollout.samples
    if batch_size is not None and splits_rollout and batch_size % rollout.samples:
        yield (
            f"train.batch_size={batch_size} would part a question's responses. "
            f"Use a multiple of rollout.samples={rollout.samples}, or null."
        )
    if not config.reward.weights:
        yield "Every reward.alpha is 0, so there is nothing to learn from. Give a term a weight."


def _algorithm_problems(config: Config) -> Iterator[str]:
    for key, target in config.algorithm.users_functions.items():
        source, _, name = target.rpartition(":")
        if not (source and name):
            yield (
                f"algorithm.{key}={target} does not exist. Choose from "
                f"{', '.join(BUILT_IN[key])}, or name a function as file.py:function."
            )
        elif source.endswith(".py") and not (path := Path(source).expanduser()).is_file():
            yield f"algorithm.{key}={target} names the file {path.resolve()}, which does not exist."
    term, weights = config.algorithm.dynamic_sampling.term, config.reward.weights
    if term and weights and term not in weights:
        yield (
            f"algorithm.dynamic_sampling.term={term} is no term with a weight. Choose from "
            f"{', '.join(weights)}, or turn dynamic sampling off with null."
        )
