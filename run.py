"""The command line of faithful-rl: compose the config and hand it to a task."""

import sys

import hydra
from omegaconf import DictConfig

try:
    # First, since it tells when another `common` hides ours.
    import faithful_rl  # noqa: F401
except ImportError as error:
    sys.exit(f"Error: {error}")

from common.config.load import job_scope, parse_config, typed_overrides, warn_of_unread
from common.config.messages import clear_errors
from common.config.sections.reward import as_released
from common.config.sweep_files import implies_multirun, register_sweeps
from common.tasks.dispatch import run_task


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def run_job(composed: DictConfig) -> None:
    with job_scope():
        config = parse_config(composed)
        warn_of_unread([config], typed_overrides())
        run_task(config)


def main() -> None:
    with clear_errors():
        register_sweeps()
        sys.argv[1:] = as_released(sys.argv[1:])
        if implies_multirun(sys.argv[1:]):
            sys.argv.append("--multirun")
        run_job()


if __name__ == "__main__":
    main()
