"""Carries out a study on a model that it loads."""

from collections.abc import Collection, Sequence
from functools import partial

import torch

from common.assembly.memory_advice import needing_memory
from common.assembly.screening import screen
from common.assembly.study_stages import MANY_CUT_OFF as MANY_CUT_OFF
from common.assembly.study_stages import Agenda, announce, ask_in_batches, conclude, take_up
from common.assembly.subject import start_engine, subject_source
from common.config.schema import Config
from common.console import say, say_from_handler, warn
from common.data.datasets import Dataset
from common.data.question import Question
from common.evaluation.study import Record, Study
from common.memory.shortage import memory_for
from common.models.codec import Codec
from common.models.loading import load_codec, quieten_libraries, settle_path
from common.parallel.signals import deferring_signals
from common.parallel.world import World
from common.planning.fitting import fit_to_gpu
from common.planning.workload import MOST_AT_A_TIME
from common.sampling.sampler import Engine
from common.tracking.run_folder import RunFolder

STOPPING = "Finishing this batch of questions, then stopping. Ctrl-C again stops at once."


def conduct(
    study: Study, config: Config, dataset: Dataset, folder: RunFolder, world: World
) -> None:
    quieten_libraries()
    with needing_memory(config), subject_source(config) as source:
        codec = load_codec(source, config.model, config.prompt)

        def usable(settled: Config, answered: Collection[str]) -> Dataset:
            return screen(dataset, codec, settled, folder.path, world, answered)

        agenda = take_up(study, config, folder, world, usable)
        _announce(agenda, codec, world)
        if agenda.done < len(agenda.questions):
            say(settle_path(source, codec, config.model, world))
            fitted = fit_to_gpu(agenda.config, source, agenda.questions, world, codec.path)
            with needing_memory(fitted, codec.path):
                engine = start_engine(fitted, source, codec, agenda.questions, world)
                _ask(agenda, _batch_size(fitted), codec, engine, world)
    world.on_main(lambda: conclude(agenda, folder))


def _batch_size(config: Config) -> int:
    most = MOST_AT_A_TIME
    if config.engine.name != "vllm":
        most = min(most, config.engine.batch_tokens // config.rollout.max_new_tokens)
    # A kill loses the batch, so it holds about as many responses however many each question gets.
    return max(1, most // config.task.samples)


def _ask(agenda: Agenda, batch_size: int, codec: Codec, engine: Engine, world: World) -> None:
    def measure(batch: Sequence[Question]) -> list[list[Record]]:
        with memory_for("sampling"):
            return world.divide(batch, partial(agenda.study.measure, codec=codec, sampler=engine))

    batches = agenda.batches(batch_size * world.size)
    with (
        deferring_signals(lambda: say_from_handler(STOPPING)) as stop,
        codec.reading_ahead(map(world.share, batches)) as shares,
    ):
        read_ahead = (batch for batch, _ in zip(batches, shares, strict=True))
        ask_in_batches(agenda, read_ahead, measure, world, stop)


def _announce(agenda: Agenda, codec: Codec, world: World) -> None:
    gpus, name = torch.cuda.device_count(), agenda.config.model.name
    workers = f" with {world.size} workers" * (world.size > 1)
    announce(agenda, f"on {'GPU' if gpus else 'CPU'}{workers}")
    if name == "tiny":
        warn("tiny has random weights. Train it, and give model.name=RUN/final.")
    elif agenda.config.train.warm_start.steps:
        say("The model is taken as it is: the warm start is part of training only.")
    if gpus > 1 and world.size == 1:
        warn(f"This uses one of {gpus} GPUs. To use all: parallel.workers={gpus}")
    if not codec.family.sees_images and any(question.images for question in agenda.questions):
        warn(f"{name} reads text only, so it is asked without the images.")
