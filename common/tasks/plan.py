"""`task=plan`: what the same command would need to train. It reads no weights and no data."""

from common.config.schema import Config
from common.console import say
from common.tracking.run_folder import open_run_folder


def run(config: Config) -> None:
    # These import torch, which takes seconds.
    from common.models.loading import quieten_libraries
    from common.planning.summary import describe_plan, plan_run

    quieten_libraries()
    with open_run_folder(config) as folder:
        plan = plan_run(config)
        folder.write_setup(config)
        folder.write_summary(plan)
    say(describe_plan(plan, config))
    say(f"summary.json is in {folder.path.resolve()}")
