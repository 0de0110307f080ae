"""Builds the study of `task=probe`, which `scs` plugs in by its name in conf/."""

from hydra.utils import get_class

from common.config.schema import Config
from common.evaluation.study import Study
from common.models.prompt import Decoding


def build_probe(config: Config) -> Study:
    task, rollout = config.task, config.rollout
    decoding = Decoding(rollout.max_new_tokens, rollout.min_new_tokens, rollout.temperature)
    study: Study = get_class(str(task.study))(task.ratios, task.resamples, decoding, config.seed)
    return study
