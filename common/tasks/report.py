"""`task=report`: compare the runs in a folder, or write one run's page again."""

from pathlib import Path

from common.config.schema import Config
from common.console import say
from common.errors import UserError
from common.reporting.run_report import write_run_report
from common.reporting.sweep_report import write_sweep_report


def run(config: Config) -> None:
    (folder,) = config.inputs
    task, output_dir = config.task, Path(config.output_dir).expanduser()
    try:
        if not _is_one_run(folder):
            write_sweep_report(folder, task.metric, task.baseline, output_dir)
        elif task.metric or task.baseline:
            raise UserError(
                f"task.metric and task.baseline compare runs, and {folder} is a single run. "
                "Leave them out, or give the folder that holds the runs."
            )
        else:
            say(f"The report is {write_run_report(folder, output_dir).resolve()}")
    except OSError as error:
        raise UserError(
            f"The report cannot be made: {error}. output_dir chooses where it is written."
        ) from error


def _is_one_run(folder: Path) -> bool:
    if (folder / "sweep.json").exists() or not (folder / "config.yaml").is_file():
        return False
    # A user may keep a config.yaml of their own beside their runs.
    return (folder / "environment.json").is_file() or not any(folder.glob("*/config.yaml"))
