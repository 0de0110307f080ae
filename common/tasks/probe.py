"""`task=probe`: distinct answers against the truncation ratio."""

from common.assembly.probe import build_probe
from common.assembly.study_start import run_study
from common.config.schema import Config


def run(config: Config) -> None:
    run_study(build_probe(config), config)
