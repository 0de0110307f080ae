"""Carries out a study: a batch of questions at a time, so that it can stop and go on."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import torch

from common.assembly.leaving_out import settle_left_out
from common.assembly.memory_advice import needing_memory
from common.assembly.screening import screen
from common.assembly.subject import start_engine, subject_source
from common.config.schema import Config
from common.console import progress, say, say_from_handler, warn
from common.data.datasets import Dataset
from common.data.question import Question
from common.errors import Stopped, UserError
from common.evaluation.journal import append_records, keep_whole_questions, read_records
from common.evaluation.study import Reviewing, Study, Surveying
from common.files import write_jsonl, write_text
from common.memory.shortage import memory_for
from common.models.codec import Codec
from common.models.loading import load_codec, quieten_libraries, settle_path
from common.parallel.signals import deferring_signals
from common.parallel.world import World
from common.planning.fitting import fit_to_gpu
from common.planning.workload import MOST_AT_A_TIME
from common.sampling.sampler import Engine
from common.tracking.run_folder import RunFolder

MANY_CUT_OFF = 0.05
STOPPING = "Finishing this batch of questions, then stopping. Ctrl-C again stops at once."


def conduct(
    study: Study, config: Config, dataset: Dataset, folder: RunFolder, world: World
) -> None:
    quieten_libraries()
    log = folder.path / study.log_name
    with needing_memory(config), subject_source(config) as source:
        codec = load_codec(source, config.model, config.prompt)
        answered = world.on_main(
            lambda: {str(line.get("question_id")) for line in read_records(log)}
        )
        config = world.on_main(partial(settle_left_out, config, folder.path, answered))
        world.on_main(lambda: folder.write_setup(config))
        dataset = screen(dataset, codec, config, folder.path, world, answered)
        left_out = set(config.dataset.leave_out) - answered
        questions = [question for question in dataset.questions if question.id not in left_out]
        study = study.among(questions) if isinstance(study, Surveying) else study
        counts = map(study.count_records, questions)
        done = world.on_main(lambda: keep_whole_questions(log, questions, counts))
        _announce(config, questions, done, codec, world)
        if done < len(questions):
            say(settle_path(source, codec, config.model, world))
            config = fit_to_gpu(config, source, questions, world, codec.path)
            with needing_memory(config, codec.path):
                engine = start_engine(config, source, codec, questions, world)
                _ask(study, questions, done, _batch_size(config), codec, engine, log, world)
    world.on_main(lambda: _conclude(study, config, len(dataset.skipped), folder))


def _batch_size(config: Config) -> int:
    if config.engine.name == "vllm":
        return MOST_AT_A_TIME
    return min(MOST_AT_A_TIME, max(1, config.engine.batch_tokens // config.rollout.max_new_tokens))


def _ask(
    study: Study,
    questions: Sequence[Question],
    done: int,
    batch_size: int,
    codec: Codec,
    engine: Engine,
    log: Path,
    world: World,
) -> None:
    measure, size = partial(study.measure, codec=codec, sampler=engine), batch_size * world.size
    starts = range(done, len(questions), size)
    with (
        deferring_signals(lambda: say_from_handler(STOPPING)) as stop,
        progress("questions", len(questions), done) as bar,
        codec.reading_ahead(world.share(questions[n : n + size]) for n in starts) as shares,
    ):
        for start, _ in zip(starts, shares, strict=True):
            try:
                with memory_for("sampling"):
                    measured = world.divide(questions[start : start + size], measure)
            except UserError as error:
                error.outcome = f"Questions that are done and saved: {start}."
                raise
            records = [record for of_question in measured for record in of_question]
            world.on_main(partial(append_records, log, records))
            bar.update(len(measured))
            if signal_number := max(world.gather(stop.signal_number)):
                message = (
                    f"Stopped after {start + len(measured)} questions. The same command goes on."
                )
                raise Stopped(message, signal_number)


def _announce(
    config: Config, questions: Sequence[Question], done: int, codec: Codec, world: World
) -> None:
    gpus, name = torch.cuda.device_count(), config.model.name
    workers = f" with {world.size} workers" * (world.size > 1)
    say(
        f"Asking {name} on {'GPU' if gpus else 'CPU'}{workers}: {len(questions)} questions of "
        f"{config.dataset.name}, with responses of up to {config.rollout.max_new_tokens} tokens."
    )
    if name == "tiny":
        warn("tiny has random weights. Train it, and give model.name=RUN/final.")
    elif config.train.warm_start.steps:
        say("The model is taken as it is: the warm start is part of training only.")
    if gpus > 1 and world.size == 1:
        warn(f"This uses one of {gpus} GPUs. To use all: parallel.workers={gpus}")
    if not codec.family.sees_images and any(question.images for question in questions):
        warn(f"{name} reads text only, so it is asked without the images.")
    if done:
        say(f"Questions that are done already: {done}.")


def _conclude(study: Study, config: Config, skipped: int, folder: RunFolder) -> None:
    records = read_records(folder.path / study.log_name)
    if isinstance(study, Reviewing):
        records = study.review(records, folder.path)
        write_jsonl(folder.path / study.log_name, records)
    summary = {"model": config.model.name, "skipped": skipped, **study.summarize(records)}
    tables = study.report(summary, folder.path)
    write_text(folder.path / "results.md", f"{tables}\n")
    folder.write_summary(summary)
    say(f"\n{tables}\n")
    if (cut_off := fmean(record["cut_off"] for record in records)) > MANY_CUT_OFF:
        warn(
            f"{cut_off:.0%} of the responses were cut off at "
            f"rollout.max_new_tokens={config.rollout.max_new_tokens}."
        )
    say(f"The files are in {folder.path.resolve()}")
