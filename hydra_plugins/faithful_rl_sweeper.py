"""The way in for our sweeps. Hydra accepts a sweeper only from this namespace package."""

from collections.abc import Mapping

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class ResumableSweeper(Sweeper):
    def __init__(self, params: Mapping[str, object], baseline: Mapping[str, object]) -> None:
        self.params, self.baseline = params, baseline

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config

    def sweep(self, arguments: list[str]) -> None:
        # Every Hydra program in the environment loads this file, and may have its own `common`.
        from common.launch.launching import launch_jobs
        from common.launch.planning import plan_sweep
        from common.sweeping.running import run_sweep

        context, config = self.hydra_context, self.config
        assert context is not None and config is not None
        sweep = plan_sweep(context.config_loader, config, self.params, self.baseline, arguments)
        run_sweep(sweep, lambda jobs: launch_jobs(context, config, sweep, jobs))
