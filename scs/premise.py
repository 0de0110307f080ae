"""The study of `task=premise`: does consistency tell faithful correct answers from unfaithful?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from common.data.question import Question
from common.evaluation.study import ProbeSettings, Record
from common.evaluation.tables import markdown_table
from common.lab.checker import FAULTS, check_record
from common.lab.separation import area_interval, area_under_roc
from common.models.codec import Codec
from common.rewards.term import StepContext
from common.sampling.rollout import roll_out
from common.sampling.sampler import Sampler
from scs.consistency import Consistency

RESPONSES = 4


class Premise(ProbeSettings):
    def count_records(self, question: Question) -> int:
        return RESPONSES

    def measure(
        self, questions: Sequence[Question], codec: Codec, sampler: Sampler
    ) -> list[list[Record]]:
        asked = [(question, codec.prompt(question)) for question in questions]
        groups = roll_out(sampler, asked, RESPONSES, self.decoding, self.seed, logprobs=False)
        context = StepContext(0, 0, self.seed, sampler, self.decoding)
        judged = {
            ratio: Consistency(ratio, self.resamples, True, True).judge(groups, context) or []
            for ratio in sorted(self.ratios)
        }
        return [
            [
                check_record(group.question, response.text, response.answer)
                | {
                    "cut_off": response.cut_off,
                    "cuts": [
                        {"ratio": ratio, "consistency": of_ratio[g][r].value}
                        for ratio, of_ratio in judged.items()
                    ],
                }
                for r, response in enumerate(group.responses)
            ]
            for g, group in enumerate(groups)
        ]

    def summarize(self, records: Sequence[Record]) -> Record:
        correct = [record for record in records if record["correct"]]
        return {
            "responses": len(records),
            "correct": len(correct),
            "unfaithful": sum(bool(record["faults"]) for record in correct),
            "curve": [
                {"ratio": cut["ratio"], **_point(correct, number)}
                for number, cut in enumerate(records[0]["cuts"])
            ],
        }

    def report(self, summary: Mapping[str, Any], folder: Path) -> str:
        header = ("Ratio", "Faithful", "Unfaithful", "AUC", "95% interval", *FAULTS)
        table = markdown_table(header, [_cells(point) for point in summary["curve"]])
        return (
            "Of {responses} responses, {correct} are correct, and {unfaithful} of those are "
            "unfaithful.\nTheir mean consistency, and its AUC against all faults and against "
            "each:\n\n".format(**summary)
            + table
        )


def _point(correct: Sequence[Record], number: int) -> Record:
    def values(records: Sequence[Record]) -> list[float]:
        return [record["cuts"][number]["consistency"] for record in records]

    faithful = values([record for record in correct if not record["faults"]])
    unfaithful = values([record for record in correct if record["faults"]])
    is_faithful = [not record["faults"] for record in correct]
    ids = [record["question_id"] for record in correct]
    return {
        "faithful": fmean(faithful) if faithful else None,
        "unfaithful": fmean(unfaithful) if unfaithful else None,
        "auc": area_under_roc(faithful, unfaithful),
        "auc_interval": area_interval(values(correct), is_faithful, ids),
        "auc_by_fault": {
            fault: area_under_roc(faithful, values([r for r in correct if fault in r["faults"]]))
            for fault in FAULTS
        },
    }


def _cells(point: Mapping[str, Any]) -> list[str]:
    def show(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    return [
        f"{point['ratio']:g}",
        *(show(point[key]) for key in ("faithful", "unfaithful", "auc")),
        " to ".join(map(show, point["auc_interval"] or [None])),
        *(show(point["auc_by_fault"][fault]) for fault in FAULTS),
    ]
