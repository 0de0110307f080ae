"""`task=eval`: a model's accuracy on each benchmark."""

from common.config.schema import Config
from common.evaluation.accuracy import AccuracyStudy
from common.evaluation.start import run_study


def run(config: Config) -> None:
    run_study(AccuracyStudy(config.rollout.max_new_tokens, config.task.rotate_options), config)
