"""Makes a run longer in its own folder."""

from pathlib import Path

from common.config.load import read_config
from common.config.schema import Config
from common.console import say
from common.errors import UserError
from common.files import digest_files
from common.folders import by_step, free_name, step_name
from common.formats import MODEL_NOTE, DamagedFile, read_versioned
from common.tracking.copying import copy_file, copy_files
from common.tracking.lineage import add_to_lineage, read_lineage
from common.tracking.parent import STATE_FILE
from common.tracking.run_folder import RunFolder


def extend(folder: RunFolder, config: Config) -> None:
    """If the config asks for that. Afterwards the folder holds an unfinished run of this config."""
    if not folder.is_extended_by(config):
        return
    then, ended = read_config(folder.path / "config.yaml").train, folder.finished_at
    step, kept = max(by_step(folder.checkpoints), default=0), None
    if ended is not None and (damage := _damage_in(folder.checkpoints / step_name(ended))):
        # A resume would go back to an earlier step, and delete the logs and best/ of the later.
        raise UserError(
            f"{folder.path} cannot be extended, and is left as it was: {damage} Restore it, or "
            f"start a new run from its weights with model.name={folder.final} and another "
            "output_dir."
        )
    say(
        f"Extending the run in {folder.path}. After step {step}, the rate follows the schedule "
        "of the longer run."
    )
    if ended := ended or _step_of_final(folder):
        kept = _keep_ending(folder, ended)
        say(f"Its final/ and its summary so far are now in {kept}/.")
    entry = {"at_step": step, "steps_then": then.steps, "epochs_then": then.epochs, "kept": kept}
    add_to_lineage(folder.path, extended=[*read_lineage(folder.path).get("extended", []), entry])
    folder.write_setup(config)


def _damage_in(checkpoint: Path) -> str | None:
    try:
        saved = dict(read_versioned(checkpoint / STATE_FILE)["files"])
    except (DamagedFile, KeyError, TypeError, ValueError):
        return f"{checkpoint / STATE_FILE} is damaged or gone."
    found = digest_files(checkpoint, (name for name in saved if (checkpoint / name).is_file()))
    changed = (name for name, digest in saved.items() if found.get(name) != digest)
    return next((f"{checkpoint / name} is altered or gone." for name in changed), None)


def _step_of_final(folder: RunFolder) -> int | None:
    """A kill may have come between the moves of the summary and of final/."""
    note = folder.final / MODEL_NOTE
    return read_versioned(note).get("step") if note.exists() else None


def _keep_ending(folder: RunFolder, step: int) -> str:
    aside = folder.path / f"ended_at_{step_name(step)}"
    is_begun = (aside / folder.summary_file.name).exists() and not folder.summary_file.exists()
    if not is_begun or (aside / folder.final.name).exists():
        aside = free_name(aside)
        aside.mkdir()
        for file in folder.path / "config.yaml", folder.metrics_file:
            if file.exists():
                copy_file(file, aside)
        # A later step may take its place, and the summary names this one.
        if folder.best.is_dir():
            copy_files(folder.best, aside / folder.best.name)
    # The summary first, so that a crash never leaves a finished run without its model.
    for path in folder.summary_file, folder.final:
        if path.exists():
            path.rename(aside / path.name)
    return aside.name
