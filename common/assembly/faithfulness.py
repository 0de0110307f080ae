"""The study of `task=faithfulness`: the measures, then the judge, then the page."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.config.schema import Config
from common.config.sections.measures import chosen_measures, measure_name
from common.data.question import Question
from common.evaluation.study import Record, by_dataset
from common.evaluation.training_run import measures_trained_on
from common.faithfulness.battery import Battery
from common.faithfulness.figures import describe_measures, summarize_readings
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.sampling.sampler import Sampler


def build_battery(config: Config, key: str, listed: Sequence[str]) -> Battery:
    decoding = Decoding(config.rollout.max_new_tokens, temperature=config.rollout.temperature)
    battery = Battery(key, listed, decoding, config.reward.scs, config.seed)
    battery.check()
    return battery


@dataclass(frozen=True)
class FaithfulnessStudy:
    battery: Battery
    trained_on: Collection[str]
    questions: Sequence[Question] = ()
    log_name: str = "measures.jsonl"

    @classmethod
    def of(cls, config: Config) -> "FaithfulnessStudy":
        listed = chosen_measures(config.task.measures, config.task.judge)
        battery = build_battery(config, "task.measures", listed)
        return cls(battery, measures_trained_on(config.model.name))

    def among(self, questions: Sequence[Question]) -> "FaithfulnessStudy":
        return replace(self, battery=self.battery.among(questions), questions=questions)

    def count_records(self, question: Question) -> int:
        return 1

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        return [[record] for record in self.battery.take(questions, codec, sampler)]

    def summarize(self, records: Sequence[Record]) -> Record:
        names = list(map(measure_name, self.battery.listed))
        summary = summarize_readings(records, names)
        for name, figures in summary["measures"].items():
            meaning = getattr(self.battery.measures[name], "meaning", "")
            figures |= {"meaning": str(meaning), "trained_on": name in self.trained_on}
        parts = by_dataset(records).items()
        return summary | {"benchmarks": {n: summarize_readings(part, names) for n, part in parts}}

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        return describe_measures(summary)
