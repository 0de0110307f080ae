"""`task=report`: compare runs or two models, or write one run's page again."""

from pathlib import Path

from common.config.load import read_config
from common.config.schema import Config
from common.config.sections.task import TaskConfig
from common.console import say
from common.errors import UserError
from common.reporting.answered import SIDES, has_sides
from common.reporting.comparison import write_comparison
from common.reporting.faithfulness_page import redraw_faithfulness_page
from common.reporting.run_report import write_run_report
from common.reporting.sweep_report import write_sweep_report
from common.tracking.ownership import written_by


def run(config: Config) -> None:
    output_dir = Path(config.output_dir).expanduser()
    try:
        _report(config.inputs, config.task, output_dir)
    except OSError as error:
        raise UserError(
            f"The report cannot be made: {error}. output_dir chooses where it is written."
        ) from error


def _report(inputs: tuple[Path, ...], task: TaskConfig, output_dir: Path) -> None:
    folder, is_pair = inputs[0], len(inputs) == 2
    chooses = task.metric or task.baseline
    if is_pair and chooses:
        raise UserError(
            "task.metric and task.baseline choose among the runs in one folder. With input=[A,B], "
            "leave them out: A is the baseline, and every figure is compared."
        )
    if is_pair:
        _refuse_own_page(output_dir, inputs)
        _compare(inputs[0], inputs[1], output_dir)
    elif has_sides(folder) and not chooses and _holds_only_its_sides(folder):
        _compare(folder / SIDES[0], folder / SIDES[1], output_dir)
    elif not _is_one_run(folder):
        write_sweep_report(folder, task.metric, task.baseline, output_dir)
    elif chooses:
        raise UserError(
            f"task.metric and task.baseline compare runs, and {folder} is a single run. "
            "Leave them out, or give the folder that holds the runs."
        )
    else:
        is_measured = _task_of(folder) == "faithfulness"
        write = redraw_faithfulness_page if is_measured else write_run_report
        say(f"The report is {write(folder, output_dir).resolve()}")


def _compare(before: Path, after: Path, output_dir: Path) -> None:
    say(f"\n{write_comparison(before, after, output_dir).markdown}\n")
    say(f"The report is {(output_dir / 'report.html').resolve()}")


def _refuse_own_page(output_dir: Path, inputs: tuple[Path, ...]) -> None:
    """The page there is ours, so its seal would not save it."""
    if [one.resolve() for one in inputs] == [(output_dir / side).resolve() for side in SIDES]:
        return
    if (output_dir / "sweep.json").exists() or "report.html" in written_by(_task_of(output_dir)):
        raise UserError(
            f"output_dir={output_dir} has a report.html of its own, which the comparison would "
            "replace. Choose another output_dir."
        )


def _task_of(folder: Path) -> str:
    is_ours = all((folder / name).is_file() for name in ("config.yaml", "environment.json"))
    return read_config(folder / "config.yaml").task.name if is_ours else ""


def _holds_only_its_sides(folder: Path) -> bool:
    return {file.parent.name for file in folder.glob("*/config.yaml")} <= set(SIDES)


def _is_one_run(folder: Path) -> bool:
    if (folder / "sweep.json").exists() or not (folder / "config.yaml").is_file():
        return False
    # A user may keep a config.yaml of their own beside their runs.
    return (folder / "environment.json").is_file() or not any(folder.glob("*/config.yaml"))
