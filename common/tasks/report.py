"""`task=report`: compare the runs in a folder."""

from pathlib import Path

from common.config.schema import Config
from common.reporting.sweep_report import write_sweep_report


def run(config: Config) -> None:
    (folder,) = config.inputs
    output_dir = Path(config.output_dir).expanduser()
    write_sweep_report(folder, config.task.metric, config.task.baseline, output_dir)
