"""Begins a folder as a copy of another run at a checkpoint. It then resumes as any run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from common.config.schema import Config
from common.console import say
from common.errors import UserError
from common.files import recover_folder, write_text
from common.folders import by_step, remove_saved, step_name
from common.formats import MODEL_NOTE, read_versioned
from common.tracking import lineage, screened
from common.tracking.copying import copy_file, copy_files
from common.tracking.parent import STATE_FILE, Parent, find_parent
from common.tracking.run_folder import LOGS, STEP_ZERO, RunFolder, list_changes

RECORDS = ("inputs.json", "skipped.jsonl", screened.FILE_NAME, STEP_ZERO)


def is_new_branch(folder: RunFolder, config: Config) -> bool:
    return bool(config.train.branch_from) and "branched" not in lineage.read_lineage(folder.path)


@contextmanager
def branching(folder: RunFolder, config: Config) -> Iterator[None]:
    """A branch that fails before its first step is taken back, so other settings may mend it."""
    if not is_new_branch(folder, config):
        _point_to_branching(folder, config)
        yield
        return
    parent = find_parent(config)
    if _steps_logged(folder) > parent.step or folder.summary_file.exists():
        raise UserError(
            f"{folder.path} has steps but no {lineage.FILE_NAME}, which says where it branched. "
            "Restore that file, or delete the folder to start afresh."
        )
    for record in folder.inputs_file, folder.path / screened.FILE_NAME, folder.path / STEP_ZERO:
        if record.exists():
            # This refuses a file of the user's that has the name of ours.
            read_versioned(record)
    try:
        _begin(folder, config, parent)
        yield
    except BaseException as error:
        if _steps_logged(folder) <= parent.step:
            _take_back(folder, parent)
            if isinstance(error, UserError):
                undone = f"The branch has not begun, and {parent.folder.path} is as it was."
                error.outcome = f"{error.outcome} {undone}".strip()
        raise


def check_branch(folder: RunFolder, has_checkpoint: bool, steps: int) -> None:
    """What shows only once the checkpoint is verified and an epoch's steps are counted."""
    if not (origin := lineage.read_lineage(folder.path).get("branched")):
        return
    if not has_checkpoint:
        raise UserError(
            f"{folder.path} has no whole checkpoint, and a branch cannot begin at step 0. Name an "
            "undamaged one with train.branch_from, in a new output_dir."
        )
    if steps <= origin["step"]:
        raise UserError(
            f"The branch begins after step {origin['step']}, and would end at step {steps}. "
            "train.steps and train.epochs count from the parent's start, so raise the one you set."
        )


def _begin(folder: RunFolder, config: Config, parent: Parent) -> None:
    source, step = parent.folder, parent.step
    if (logged := _steps_logged(source)) < step:
        raise UserError(f"{source.metrics_file} has {logged} of the checkpoint's {step} steps.")
    changes = f" These settings change:{list_changes(parent.changes)}" * bool(parent.changes)
    say(f"Branching from {source.path} after step {step}.{changes}")
    # A start that was killed may have copied a part.
    _take_back(folder, parent)
    folder.write_setup(config)
    try:
        _copy_run(folder, parent)
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"{source.path} cannot be copied: {error}. Try again.") from error
    origin = {
        "run": str(source.path.resolve()),
        "checkpoint": parent.checkpoint.name,
        "step": step,
        "changes": {key: {"then": then, "now": now} for key, (then, now) in parent.changes.items()},
        "lineage": lineage.read_lineage(source.path),
    }
    seed = lineage.order_seed(source.path, parent.config)
    lineage.add_to_lineage(folder.path, branched=origin, order_seed=seed)


def _copy_run(folder: RunFolder, parent: Parent) -> None:
    source, step = parent.folder, parent.step
    copy_files(parent.checkpoint, folder.checkpoints / step_name(step))
    for name in "start", "images":
        if (source.path / name).is_dir():
            copy_files(source.path / name, folder.path / name)
    # A later best was reached by steps that the branch will not take.
    if (note := source.best / MODEL_NOTE).exists() and read_versioned(note)["step"] <= step:
        copy_files(source.best, folder.best)
    for name in LOGS:
        for number, file in by_step(source.path / name, ".jsonl").items():
            if number <= step:
                copy_file(file, folder.path / name)
    for name in RECORDS:
        if (source.path / name).exists():
            copy_file(source.path / name, folder.path)
    lines = source.metrics_file.read_text("utf-8").splitlines(keepends=True)
    write_text(folder.metrics_file, "".join(lines[:step]))


def _take_back(folder: RunFolder, parent: Parent) -> None:
    recover_folder(folder.best)
    folder.metrics_file.unlink(missing_ok=True)
    for name in lineage.FILE_NAME, *RECORDS:
        (folder.path / name).unlink(missing_ok=True)
    sources = parent.checkpoint, parent.folder.start, parent.folder.best
    copied = [file.name for source in sources for file in source.glob("*")]
    damaged = folder.checkpoints / f"damaged_{step_name(parent.step)}"
    for saved in folder.start, folder.best, damaged, *by_step(folder.checkpoints).values():
        remove_saved(saved, copied)
    for name in LOGS:
        for file in by_step(folder.path / name, ".jsonl").values():
            file.unlink()
    for name in "checkpoints", *LOGS:
        with suppress(OSError):
            (folder.path / name).rmdir()


def _steps_logged(folder: RunFolder) -> int:
    return folder.metrics_file.read_bytes().count(b"\n") if folder.metrics_file.exists() else 0


def _point_to_branching(folder: RunFolder, config: Config) -> None:
    model = Path(config.model.name).expanduser()
    is_final = model.name == "final" and by_step(RunFolder(model.parent).checkpoints)
    if (is_final or (model / STATE_FILE).is_file()) and not folder.has_results:
        say(
            "This run starts from those weights alone, with a new optimizer and the first "
            "questions. To go on where that run was, give its command with "
            f"train.branch_from={model.parent if is_final else model}."
        )
