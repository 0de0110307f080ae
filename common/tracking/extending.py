"""Makes a run longer in its own folder."""

import shutil

from common.config.load import read_config
from common.config.schema import Config
from common.console import say
from common.folders import by_step, free_name, step_name
from common.tracking.lineage import add_to_lineage, read_lineage
from common.tracking.run_folder import RunFolder


def extend(folder: RunFolder, config: Config) -> None:
    """If the config asks for that. Afterwards the folder holds an unfinished run of this config."""
    if not folder.is_extended_by(config):
        return
    then, ended = read_config(folder.path / "config.yaml").train, folder.finished_at
    step, kept = max(by_step(folder.checkpoints), default=0), None
    say(
        f"Extending the run in {folder.path}. After step {step}, the rate follows the schedule "
        "of the longer run."
    )
    if ended is not None:
        kept = _keep_ending(folder, ended)
        say(f"Its final/ and its summary so far are now in {kept}/.")
    entry = {"at_step": step, "steps_then": then.steps, "epochs_then": then.epochs, "kept": kept}
    add_to_lineage(folder.path, extended=[*read_lineage(folder.path).get("extended", []), entry])
    folder.write_setup(config)


def _keep_ending(folder: RunFolder, step: int) -> str:
    aside = free_name(folder.path / f"ended_at_{step_name(step)}")
    aside.mkdir()
    for name in "config.yaml", folder.metrics_file.name:
        if (folder.path / name).exists():
            shutil.copyfile(folder.path / name, aside / name)
    # The summary first, so that a crash never leaves a finished run without its model.
    for path in folder.summary_file, folder.final:
        if path.exists():
            path.rename(aside / path.name)
    return aside.name
