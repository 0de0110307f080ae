"""`task=eval`: a model's accuracy on each benchmark."""

from common.assembly.study_start import run_study
from common.config.schema import Config
from common.evaluation.accuracy import AccuracyStudy


def run(config: Config) -> None:
    run_study(AccuracyStudy(config.rollout.max_new_tokens, config.task.rotate_options), config)
