"""`task=eval`: a model's accuracy on each benchmark."""

from common.assembly.served_runner import evaluate_served
from common.assembly.study_start import run_study
from common.config.schema import Config
from common.evaluation.accuracy import AccuracyStudy


def run(config: Config) -> None:
    if config.task.server.url:
        evaluate_served(config)
    else:
        run_study(AccuracyStudy.of(config.task, config.rollout, config.seed), config)
