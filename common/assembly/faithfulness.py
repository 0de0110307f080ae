"""The study of `task=faithfulness`: the measures, then the judge, then the page."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.config.schema import Config
from common.config.sections.measures import JUDGED, chosen_measures, measure_name
from common.data.question import Question
from common.evaluation.columns import group_by_columns
from common.evaluation.journal import read_records
from common.evaluation.study import Record, by_dataset
from common.evaluation.training_run import measures_trained_on
from common.faithfulness.battery import Battery, reading_record
from common.faithfulness.figures import describe_measures, summarize_readings, worst_cases
from common.faithfulness.measures.soundness import Soundness
from common.models.codec import Codec
from common.models.prompt import Decoding
from common.reporting.faithfulness_page import write_faithfulness_page
from common.sampling.sampler import Sampler
from common.serving.client import ServerFailure
from common.tracking.thumbnails import illustrate


def build_battery(config: Config, key: str, listed: Sequence[str]) -> Battery:
    decoding = Decoding(config.rollout.max_new_tokens, temperature=config.rollout.temperature)
    battery = Battery(key, listed, decoding, config.reward.scs, config.seed)
    battery.check()
    return battery


@dataclass(frozen=True)
class FaithfulnessStudy:
    battery: Battery
    soundness: Soundness
    trained_on: Collection[str]
    by: Sequence[str]
    questions: Sequence[Question] = ()
    log_name: str = "measures.jsonl"

    @classmethod
    def of(cls, config: Config) -> "FaithfulnessStudy":
        task, folder = config.task, Path(config.output_dir).expanduser()
        return cls(
            build_battery(config, "task.measures", chosen_measures(task.measures, task.judge)),
            Soundness(task.judge, folder, config.model.max_pixels),
            measures_trained_on(config.model.name),
            task.by,
        )

    def among(self, questions: Sequence[Question]) -> "FaithfulnessStudy":
        return replace(self, battery=self.battery.among(questions), questions=questions)

    def count_records(self, question: Question) -> int:
        return 1

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        return [[record] for record in self.battery.take(questions, codec, sampler)]

    def review(self, records: Sequence[Record], folder: Path) -> list[Record]:
        """The judge comes last, so that one that fails costs none of the model's work."""
        judged = self._judged(records)
        shown = {one["question_id"] for name in self._names for one in worst_cases(judged, name)}
        pictured = [question for question in self.questions if question.id in shown]
        return [dict(line) for line in illustrate(judged, pictured, folder, len(pictured))]

    def summarize(self, records: Sequence[Record]) -> Record:
        def of_groups(groups: Mapping[str, Sequence[Record]]) -> Record:
            return {name: summarize_readings(part, self._names) for name, part in groups.items()}

        summary = summarize_readings(records, self._names)
        for name, figures in summary["measures"].items():
            meaning = getattr(self.battery.measures.get(name, self.soundness), "meaning", "")
            figures |= {"meaning": str(meaning), "trained_on": name in self.trained_on}
        columns = group_by_columns(records, self.questions, self.by)
        by = {"by": {name: of_groups(groups) for name, groups in columns.items()}}
        return summary | {"benchmarks": of_groups(by_dataset(records))} | (by if columns else {})

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        write_faithfulness_page(summary, read_records(folder / self.log_name), folder)
        return f"{describe_measures(summary)}\n\nThe page, with the worst cases, is report.html."

    @property
    def _names(self) -> list[str]:
        return list(map(measure_name, self.battery.listed))

    def _judged(self, records: Sequence[Record]) -> list[Record]:
        """Less what an earlier judge left in them, which judge.jsonl still has."""
        verdicts: list[Record] = [{}] * len(records)
        if JUDGED in self._names:
            try:
                readings = self.soundness.review(self.questions, records)
            except ServerFailure as failure:
                failure.outcome += " The other measures are saved, and are not taken again."
                raise
            verdicts = [{JUDGED: reading_record(reading)} for reading in readings]
        return [
            {key: value for key, value in record.items() if key != "images"}
            | {"measures": {n: record["measures"][n] for n in self.battery.measures} | verdict}
            for record, verdict in zip(records, verdicts, strict=True)
        ]
