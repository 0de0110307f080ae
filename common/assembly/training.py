"""Builds the parts of a training run from its config, and runs them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from common.assembly.engines import build_engine
from common.assembly.memory_advice import needing_memory
from common.assembly.preparation import prepare
from common.assembly.validation import (
    build_validator,
    check_validation,
    measures_paid_for,
    warn_of_overlap,
)
from common.config.schema import AlgorithmConfig, Config
from common.console import say
from common.data.datasets import Dataset
from common.data.question import digest_ids
from common.errors import UserError
from common.models.codec import Codec
from common.models.loading import load_policy, quieten_libraries
from common.models.lora import adapters_off, add_lora, load_adapter
from common.models.packing import Tree
from common.models.prompt import Decoding
from common.parallel.world import World
from common.planning.fitting import fit_to_gpu
from common.rewards.total import Reward
from common.sampling.sampler import Engine
from common.tracking.branching import check_branch
from common.tracking.environment import record_algorithm_files
from common.tracking.lineage import order_seed
from common.tracking.run_folder import RunFolder
from common.training.backend import Backend, Forward, SingleBackend
from common.training.checkpoints import Checkpoint, Checkpoints, Progress
from common.training.custom import find_baseline
from common.training.learner import Learner
from common.training.loop import Loop
from common.training.objective import Objective
from common.training.reinforce import Reinforcer
from common.training.schedule import Schedule, steps_per_epoch
from common.training.steps import RLStep, Step, SupervisedStep
from common.training.zero import ZeroBackend, load_for_zero2, load_sharded, load_sharded_reference


def train(
    config: Config, dataset: Dataset, reward: Reward, folder: RunFolder, world: World
) -> dict[str, object]:
    started = time.monotonic()
    world.together(lambda: _check_functions(config.algorithm))
    world.together(partial(check_validation, config, dataset))
    quieten_libraries()
    keep, uses_lora = config.train.keep_checkpoints, config.model.lora.rank > 0
    checkpoints = Checkpoints(folder.checkpoints, keep, world, adapter_only=uses_lora)
    checkpoint = checkpoints.newest_whole()
    dataset, codec, start = prepare(config, dataset, folder, world, reward)
    world.on_main(partial(record_algorithm_files, folder.path, config.algorithm, bool(checkpoint)))
    if not checkpoint:
        world.on_main(partial(warn_of_overlap, dataset))
    config = fit_to_gpu(config, start, dataset.questions, world, codec.path)
    with needing_memory(config, codec.path):
        progress = Progress(digest_ids(dataset.questions))
        if checkpoint and checkpoint.progress.questions != progress.questions:
            raise UserError(
                f"The usable questions have changed since {checkpoint.folder} was saved. Restore "
                "the data to go on, or choose another output_dir."
            )
        seed = world.on_main(partial(order_seed, folder.path, config))
        schedule = replace(_plan(config, len(dataset.train)), seed=seed)
        world.on_main(partial(check_branch, folder, bool(checkpoint), schedule.steps))
        backend = _build_backend(config, codec, start, checkpoint, world)
        if checkpoint:
            say(f"Resuming from {checkpoint.folder}.")
            checkpoints.restore_optimizer(backend, checkpoint)
        progress = checkpoint.progress if checkpoint else progress
        engine = build_engine(config, backend.policy, dataset.questions)
        dynamic = config.algorithm.dynamic_sampling
        summary = Loop(
            config=config.train,
            questions=dataset.train,
            schedule=schedule,
            take_step=_build_step(config, backend, engine, reward, start, world, schedule.steps),
            validator=build_validator(config, dataset, codec, engine, world, folder.path),
            backend=backend,
            world=world,
            folder=folder,
            checkpoints=checkpoints,
            progress=progress,
            started=started - progress.seconds,
            left_out=set(config.dataset.leave_out),
            max_rounds=dynamic.max_rounds if dynamic.term else 1,
        ).run()
    return summary | {"trained_measures": measures_paid_for(config)}


def _check_functions(algorithm: AlgorithmConfig) -> None:
    """A user's loss and baseline are imported, and refused, before a model loads."""
    if algorithm.users_functions:
        Objective(algorithm)
        find_baseline(algorithm.baseline)


def _plan(config: Config, questions: int) -> Schedule:
    train, per_step = config.train, min(config.rollout.questions, questions)
    steps = train.steps
    if steps is None:
        steps = (train.epochs or 1) * steps_per_epoch(questions, per_step)
    samples = 1 if config.algorithm.supervised else config.rollout.samples
    per_update = min(per_step, train.batch_size // samples) if train.batch_size else per_step
    epochs = 1 if config.algorithm.supervised else train.rollout_epochs
    return Schedule(
        steps, train.lr, per_step, per_update, config.seed, train.schedule, train.warmup, epochs
    )


def _build_backend(
    config: Config, codec: Codec, start: str, checkpoint: Checkpoint | None, world: World
) -> Backend:
    lora = config.model.lora
    source = str(checkpoint.folder) if checkpoint and not lora.rank else start
    if config.parallel.name == "zero3":
        policy = load_sharded(source, codec, config, world)
    elif config.parallel.name == "zero2":
        policy = load_for_zero2(source, codec, config.model)
    else:
        policy = load_policy(source, codec, config.model)
    if lora.rank:
        add_lora(policy, lora, config.seed)
        if checkpoint:
            load_adapter(policy, checkpoint.folder)
    if config.parallel.name == "single":
        return SingleBackend(policy, config.train.max_grad_norm, config.train)
    return ZeroBackend(policy, config, world)


def _build_step(
    config: Config,
    backend: Backend,
    engine: Engine,
    reward: Reward,
    start: str,
    world: World,
    steps: int,
) -> Step:
    rollout, budget = config.rollout, config.train.micro_batch_tokens
    if config.algorithm.supervised:
        return SupervisedStep(
            Learner(backend, Decoding(rollout.max_new_tokens), budget, world), engine
        )
    decoding = Decoding(
        rollout.max_new_tokens,
        rollout.min_new_tokens,
        rollout.temperature,
        top_p=rollout.top_p,
        top_k=rollout.top_k,
    )
    is_needed = Objective(config.algorithm).needs_reference
    reference = _load_reference(config, backend, start, world) if is_needed else None
    learner = Learner(backend, decoding, budget, world)
    reinforcer = Reinforcer(learner, reference, config.algorithm, config.train.max_logprob_gap)
    return RLStep(config, backend.policy.codec, engine, decoding, reward, reinforcer, world, steps)


def _load_reference(config: Config, backend: Backend, start: str, world: World) -> Forward:
    policy = backend.policy
    if config.model.lora.rank:
        return partial(_without_adapters, backend)
    if config.parallel.name != "single":
        return load_sharded_reference(start, policy.codec, config, world)
    reference = load_policy(start, policy.codec, config.model, False)
    reference.frozen_features = policy.frozen_features
    return reference.requires_grad_(False)


def _without_adapters(backend: Backend, trees: Sequence[Tree], decoding: Decoding) -> Tensor:
    with adapters_off(backend.policy):
        return backend.forward(trees, decoding)
