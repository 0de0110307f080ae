"""`task=plan`: what the same command would need to train. It reads no weights and no data."""

from dataclasses import replace
from pathlib import Path

from common.config.load import read_config
from common.config.schema import Config
from common.console import say
from common.tracking.run_folder import RunFolder, open_run_folder


def run(config: Config) -> None:
    # These import torch, which takes seconds.
    from common.models.loading import quieten_libraries
    from common.planning.summary import describe_plan, plan_run

    quieten_libraries()
    with open_run_folder(_beside_any_run(config)) as folder:
        plan = plan_run(config)
        folder.write_setup(config)
        folder.write_summary(plan)
    say(describe_plan(plan, config))
    say(f"summary.json is in {folder.path.resolve()}")


def _beside_any_run(config: Config) -> Config:
    """The command may be that of a run which has begun, and has run out of memory."""
    folder = RunFolder(Path(config.output_dir).expanduser())
    settings = folder.path / "config.yaml"
    is_ours = settings.exists() and (folder.path / "environment.json").exists()
    if is_ours and read_config(settings).task.name != "plan":
        return replace(config, output_dir=str(folder.plan))
    return config
