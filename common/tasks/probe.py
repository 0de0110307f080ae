"""`task=probe`: distinct answers against the truncation ratio."""

from common.config.probe import build_probe
from common.config.schema import Config
from common.evaluation.start import run_study


def run(config: Config) -> None:
    run_study(build_probe(config), config)
