"""Builds the parts of a training run from its config, and runs them."""

import tempfile
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from common.config.schema import Config
from common.data.datasets import Dataset
from common.errors import UserError
from common.models.codec import Codec
from common.models.loading import load_codec, load_policy, model_source, silence_progress_bars
from common.models.policy import Policy
from common.models.prompt import Decoding
from common.rewards.total import Reward
from common.sampling.sampler import Sampler
from common.sampling.transformers_engine import TransformersSampler
from common.tracking.console import say, warn
from common.tracking.files import write_jsonl
from common.tracking.run_folder import RunFolder
from common.training.backend import Backend, SingleBackend
from common.training.checkpoints import ModelStore, Progress, read_progress
from common.training.learner import Learner
from common.training.loop import Loop
from common.training.reinforce import Reinforcer
from common.training.schedule import Schedule, steps_per_epoch
from common.training.steps import RLStep, Step, SupervisedStep
from common.training.validation import Validator
from common.training.warm_start import warm_start

SKIPS_SHOWN = 5


def train(config: Config, dataset: Dataset, reward: Reward, folder: RunFolder) -> dict[str, object]:
    started = time.monotonic()
    silence_progress_bars()
    store = ModelStore(folder.path, config.train.keep_checkpoints)
    checkpoint = store.newest_checkpoint()
    progress = read_progress(checkpoint) if checkpoint else Progress()
    with model_source(str(checkpoint or config.model.name), config.seed) as source:
        codec = load_codec(source, config.model, config.prompt.instruction)
        folder.write_setup(config)
        dataset = _screen(dataset, codec, config, folder)
        policy = load_policy(source, codec, config.model)
    schedule = _plan(config, len(dataset.train))
    say(
        f"Training {config.model.name} with {config.algorithm.name} on {policy.device.type}: "
        f"{len(dataset.train)} questions of {config.dataset.name}, "
        f"and {len(dataset.validation)} for validation."
    )
    if checkpoint:
        say(f"Resuming from {checkpoint}.")
    elif config.train.warm_start.steps:
        warm_start(policy, config)
    backend = SingleBackend(policy, config.train.max_grad_norm)
    if checkpoint:
        backend.load_optimizer(checkpoint)
    sampler = TransformersSampler(policy, config.engine.batch_tokens)
    return Loop(
        config=config.train,
        questions=dataset.train,
        schedule=schedule,
        take_step=_build_step(config, backend, sampler, reward, store, progress),
        validator=Validator(dataset.validation, codec, sampler, config.rollout.max_new_tokens),
        backend=backend,
        folder=folder,
        store=store,
        progress=progress,
        started=started - progress.seconds,
    ).run()


def _screen(dataset: Dataset, codec: Codec, config: Config, folder: RunFolder) -> Dataset:
    """Every question is tried now, so that none can stop the run midway."""
    limit = config.rollout.max_prompt_tokens
    dataset = dataset.screen(partial(codec.find_fault, max_prompt_tokens=limit))
    shown = "".join(f"\n  {row.id}: {row.reason}" for row in dataset.skipped[:SKIPS_SHOWN])
    if not dataset.train:
        raise UserError(f"No question is left to train on.{shown}")
    if dataset.skipped:
        write_jsonl(folder.path / "skipped.jsonl", map(asdict, dataset.skipped))
        warn(f"Questions left out: {len(dataset.skipped)}, all listed in skipped.jsonl.{shown}")
    if config.train.eval_every and not dataset.validation:
        warn("No question is left for validation, so there will be no accuracy and no best/.")
    if config.algorithm.supervised and (bare := sum(not q.rationale for q in dataset.train)):
        warn(f"Questions with no rationale: {bare}. For these, SFT teaches the answer alone.")
    return dataset


def _plan(config: Config, questions: int) -> Schedule:
    train, per_step = config.train, min(config.rollout.questions, questions)
    steps = train.steps
    if steps is None:
        steps = (train.epochs or 1) * steps_per_epoch(questions, per_step)
    samples = 1 if config.algorithm.supervised else config.rollout.samples
    per_update = min(per_step, train.batch_size // samples) if train.batch_size else per_step
    return Schedule(steps, train.lr, per_step, per_update, config.seed)


def _build_step(
    config: Config,
    backend: Backend,
    sampler: Sampler,
    reward: Reward,
    store: ModelStore,
    progress: Progress,
) -> Step:
    rollout, budget = config.rollout, config.train.micro_batch_tokens
    if config.algorithm.supervised:
        return SupervisedStep(Learner(backend, Decoding(rollout.max_new_tokens), budget))
    decoding = Decoding(rollout.max_new_tokens, rollout.min_new_tokens, rollout.temperature)
    reference = None
    if config.algorithm.kl.coef:
        reference = _load_reference(config, backend.policy, store, progress)
    learner = Learner(backend, decoding, budget)
    reinforcer = Reinforcer(learner, reference, config.algorithm, config.train.max_logprob_gap)
    return RLStep(config, backend.policy.codec, sampler, decoding, reward, reinforcer)


def _load_reference(
    config: Config, policy: Policy, store: ModelStore, progress: Progress
) -> Policy:
    """The policy as RL found it, after any warm start. A resumed run needs it from the disk."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = store.reference if config.train.save_every or progress.step else Path(scratch, "m")
        if progress.step == 0:
            store.save_model(folder, policy, progress)
        reference = load_policy(str(folder), policy.codec, config.model)
    reference.frozen_features = policy.frozen_features
    return reference.requires_grad_(False)
