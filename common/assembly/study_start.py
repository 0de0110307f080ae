"""Starts a study on the workers that the config asks for."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from common.assembly.fetching import load_on_workers
from common.assembly.leaving_out import offering_to_leave_out
from common.config.schema import Config
from common.data.datasets import Dataset
from common.evaluation.columns import check_columns
from common.evaluation.leakage import find_leaks
from common.evaluation.study import Study
from common.files import needing_room
from common.parallel.workers import as_worker
from common.parallel.world import ALONE, World
from common.tracking.inputs import hold_to_questions
from common.tracking.run_folder import RunFolder, open_run_folder
from common.tracking.wandb_run import mirrored


def run_study(study: Study, config: Config) -> None:
    work, workers = partial(_study_in, study=study, config=config), config.parallel.workers
    if "LOCAL_RANK" in os.environ:
        as_worker(work)
    elif config.parallel.is_alone:
        work(ALONE)
    else:
        from common.parallel.launch import launch

        launch(partial(as_worker, work), workers)


def _study_in(world: World, study: Study, config: Config) -> None:
    with opened_study(config, world) as (dataset, folder):
        # It imports torch, which takes seconds, so it comes after what can be refused without.
        from common.assembly.study_runner import conduct

        conduct(study, config, dataset, folder, world)


@contextmanager
def opened_study(config: Config, world: World) -> Iterator[tuple[Dataset, RunFolder]]:
    with ExitStack() as held:
        dataset = load_on_workers(config, world)
        world.on_main(partial(check_columns, "task.by", config.task.by, dataset.questions))
        folder = world.on_main(lambda: held.enter_context(open_run_folder(config)))
        faults = world.on_main(partial(hold_to_questions, folder, config, dataset.questions))
        dataset = dataset.without(faults)
        if world.is_main:
            dataset.notes.extend(find_leaks(dataset.questions, config.dataset, config.model.name))
            held.enter_context(mirrored(config, folder))
        with needing_room(), offering_to_leave_out(config.dataset.leave_out):
            yield dataset, folder
