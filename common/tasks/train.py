"""`task=train`."""

import os
from contextlib import ExitStack
from functools import partial

from common.assembly.fetching import load_on_workers
from common.assembly.leaving_out import offering_to_leave_out
from common.assembly.memory_advice import needing_memory
from common.assembly.rewards import build_reward
from common.config.schema import Config
from common.console import mute, say, warn
from common.data.datasets import Dataset
from common.errors import UserError
from common.files import needing_room
from common.folders import by_step
from common.formats import read_versioned
from common.parallel.world import ALONE, World, joined_world
from common.rewards.total import Reward
from common.tracking.branching import branching, is_new_branch
from common.tracking.extending import extend
from common.tracking.inputs import hold_to_questions
from common.tracking.parent import find_parent
from common.tracking.run_folder import RunFolder, open_run_folder
from common.tracking.summary import describe_run
from common.tracking.wandb_run import mirrored

# torch takes seconds to import, so what needs it is imported once nothing else can be refused.


def run(config: Config) -> None:
    if config.parallel.name == "single":
        train_in(ALONE, config)
    elif "LOCAL_RANK" in os.environ:
        _train_as_worker(config)
    else:
        dataset, _ = _load_inputs(config)
        with open_run_folder(config) as folder:
            if is_new_branch(folder, config):
                find_parent(config)
            elif folder.summary_file.exists() and not folder.is_extended_by(config):
                hold_to_questions(folder, config, dataset.questions)
                _report(folder, ran=False)
                return
        from common.parallel.launch import launch

        launch(partial(_train_as_worker, config), config.parallel.workers)


def _load_inputs(config: Config, world: World = ALONE) -> tuple[Dataset, Reward]:
    dataset = load_on_workers(config, world)
    return dataset, build_reward(config.reward, dataset.train)


def _train_as_worker(config: Config) -> None:
    with joined_world() as world:
        if not world.is_main:
            mute()
        train_in(world, config)


def train_in(world: World, config: Config) -> None:
    dataset, reward = _load_inputs(config, world)
    with ExitStack() as held:
        held.enter_context(needing_memory(config))
        folder = world.on_main(lambda: held.enter_context(open_run_folder(config)))
        world.on_main(lambda: held.enter_context(branching(folder, config)))
        faults = world.on_main(partial(hold_to_questions, folder, config, dataset.questions))
        dataset = dataset.without(faults)
        world.on_main(partial(extend, folder, config))
        if world.on_main(folder.summary_file.exists):
            world.on_main(lambda: _report(folder, ran=False))
            return
        if world.is_main:
            held.enter_context(mirrored(config, folder))
        # Before the policy, or ZeRO-3 would shard a term's model too and vLLM would not leave it
        # room. The first worker goes ahead, so that the others find its downloads and caches.
        world.on_main(reward.load)
        world.together(reward.load)
        from common.assembly.training import train

        with needing_room(), offering_to_leave_out(config.dataset.leave_out):
            summary = train(config, dataset, reward, folder, world)
            world.on_main(lambda: folder.write_summary(summary))
        world.on_main(lambda: _report(folder, ran=True))


def _draw_page(folder: RunFolder) -> None:
    try:
        from common.reporting.run_report import write_run_report

        write_run_report(folder.path)
    except UserError as error:
        warn(f"The run is complete, but it has no new report. {error}")
    except Exception as error:  # The model is saved, and no page is worth a failed job.
        warn(
            f"The run is complete, but report.html could not be drawn: {error!r}. "
            f"To try again: task=report input={folder.path}"
        )


def _report(folder: RunFolder, ran: bool) -> None:
    # Also for a finished run, which may have been stopped while its page was drawn.
    if ran or not (folder.path / "report.html").exists():
        _draw_page(folder)
    if not ran:
        say("This run has finished. To start afresh, delete its folder or set output_dir.")
        if by_step(folder.checkpoints):
            say(
                f"To extend it, raise train.steps or train.epochs and give output_dir={folder.path}"
            )
    say(describe_run(read_versioned(folder.summary_file), folder.path))
