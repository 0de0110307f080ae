"""`task=faithfulness`: how faithful a model's reasoning is, or a run's before and after."""

from common.assembly.faithfulness import FaithfulnessStudy
from common.assembly.study_start import run_study
from common.config.schema import Config


def run(config: Config) -> None:
    run_study(FaithfulnessStudy.of(config), config)
