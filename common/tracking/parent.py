"""The run that `train.branch_from` names, and whether these settings can go on from it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from common.config.keys import differences
from common.config.load import read_config
from common.config.schema import Config
from common.errors import UserError
from common.folders import by_step
from common.formats import DamagedFile, read_versioned
from common.tracking.run_folder import RunFolder, list_changes, may_differ_in_a_run

STATE_FILE = "checkpoint.json"
FIXED = {
    r"model\.(name|family)|train\.warm_start\..*": "the weights are the checkpoint's",
    r"model\.(lora\..*|freeze_vision)": "the optimizer belongs to the weights that were trained",
    r"parallel\.name": "each backend stores its optimizer in its own way",
    r"dataset\.(?!validation_sets\.).*|rollout\.questions": "the place in the data would be lost",
    r"dataset\.validation_sets\..*": "the checkpoint is bound to all of its run's questions",
}
_VALIDATING = ("train.eval_every", "train.eval_questions")


@dataclass(frozen=True)
class Parent:
    folder: RunFolder
    config: Config
    checkpoint: Path
    step: int
    changes: dict[str, tuple[object, object]]
    """The settings in which the branch differs, less those that a resume may change too."""


def find_parent(config: Config) -> Parent:
    """It only reads, and takes no lock, so the parent may still be training."""
    setting = f"train.branch_from={config.train.branch_from}"
    run, checkpoint = _locate(Path(str(config.train.branch_from)).expanduser(), setting)
    stored = read_config(run / "config.yaml")
    try:
        step = int(read_versioned(checkpoint / STATE_FILE)["progress"]["step"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedFile(f"{checkpoint / STATE_FILE} is damaged: {error!r}.") from error
    changes = {
        key: pair
        for key, pair in differences(stored, config).items()
        if key != "train.branch_from" and not may_differ_in_a_run(key)
    }
    parent = Parent(RunFolder(run), stored, checkpoint, step, changes)
    if problems := list(_problems(parent, config)):
        raise UserError(
            f"{setting} cannot go on with these settings.\n" + "\n".join(problems) + "\n"
            f"Give the parent's values, or start a new run from its weights with model.name={run}"
            "/final in the place of train.branch_from."
        )
    return parent


def _locate(named: Path, setting: str) -> tuple[Path, Path]:
    if (named / STATE_FILE).is_file():
        # Not resolved, since a checkpoint may be a link to another disk.
        run = Path(os.path.normpath(named / ".." / ".."))
        if not (run / "config.yaml").is_file():
            raise UserError(
                f"{setting} is a checkpoint outside its run, whose settings and logs a branch "
                "needs too. Put it, or a link to it, into the run's checkpoints/."
            )
        return run, named
    if not (named / "environment.json").is_file():
        raise UserError(
            f"{setting} is neither a run's folder nor a checkpoint. Give one of them, such as RUN "
            "or RUN/checkpoints/step_000010. final/ and best/ have no optimizer."
        )
    if not (saved := by_step(RunFolder(named).checkpoints)):
        raise UserError(
            f"{setting} has no checkpoint, and so no optimizer. A training run saves them unless "
            f"train.save_every=0. model.name={named}/final starts a new run from its weights."
        )
    return named, saved[max(saved)]


def _problems(parent: Parent, config: Config) -> Iterator[str]:
    for pattern, reason in FIXED.items():
        if fixed := {key: two for key, two in parent.changes.items() if re.fullmatch(pattern, key)}:
            yield f"These must stay, since {reason}:{list_changes(fixed)}"
    if parent.config.train.validation_limit != config.train.validation_limit:
        changed = {k: two for k, two in parent.changes.items() if k in _VALIDATING}
        yield f"The validation questions must stay:{list_changes(changed)}"
    counted = {key: two for key, two in parent.changes.items() if key == "train.measure_questions"}
    if counted and set(parent.config.train.measures) & set(config.train.measures):
        yield f"A measure's curve must go on with the same questions:{list_changes(counted)}"
    has_made_start = config.model.name == "tiny" or config.train.warm_start.steps
    is_lost = has_made_start and not parent.folder.start.exists()
    if is_lost and parent.config.start_seed != config.start_seed:
        yield f"{parent.folder.start} is gone, and only seed={parent.config.seed} makes it again."
