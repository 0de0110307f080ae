"""`task=eval`: a model's accuracy on each benchmark."""

from common.assembly.study_start import run_study
from common.config.schema import Config
from common.evaluation.accuracy import AccuracyStudy


def run(config: Config) -> None:
    run_study(AccuracyStudy.of(config.task, config.rollout, config.seed), config)
