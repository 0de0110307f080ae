"""The study of `task=premise`: does consistency tell faithful correct answers from unfaithful?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from common.data.question import Question
from common.evaluation.study import ProbeSettings, Record
from common.evaluation.tables import markdown_table
from common.lab.checker import FAULTS, check_record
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


def area_under_roc(higher: Sequence[float], lower: Sequence[float]) -> float | None:
    """The chance that a draw from the first beats one from the second. A tie counts half."""
    if not (len(higher) and len(lower)):
        return None
    return float(stats.mannwhitneyu(higher, lower).statistic) / (len(higher) * len(lower))


def _point(correct: Sequence[Record], number: int) -> Record:
    def values(records: Sequence[Record]) -> list[float]:
        return [record["cuts"][number]["consistency"] for record in records]

    faithful = values([record for record in correct if not record["faults"]])
    unfaithful = values([record for record in correct if record["faults"]])
    return {
        "faithful": fmean(faithful) if faithful else None,
        "unfaithful": fmean(unfaithful) if unfaithful else None,
        "auc": area_under_roc(faithful, unfaithful),
        "auc_interval": _interval(correct, np.array(values(correct))),
        "auc_by_fault": {
            fault: area_under_roc(faithful, values([r for r in correct if fault in r["faults"]]))
            for fault in FAULTS
        },
    }


def _interval(correct: Sequence[Record], values: NDArray[np.float64]) -> list[float] | None:
    """A bootstrap over questions, since the responses to one are not independent."""
    ids, owners = np.unique([record["question_id"] for record in correct], return_inverse=True)
    is_faithful = np.array([not record["faults"] for record in correct])
    rng, areas = np.random.default_rng(0), []
    for _ in range(1000 * bool(correct)):
        times = np.bincount(rng.integers(len(ids), size=len(ids)), minlength=len(ids))[owners]
        parts = (values[side].repeat(times[side]).tolist() for side in (is_faithful, ~is_faithful))
        if (area := area_under_roc(*parts)) is None:
            return None
        areas.append(area)
    return [float(end) for end in np.quantile(areas, [0.025, 0.975])] if areas else None


def _cells(point: Mapping[str, Any]) -> list[str]:
    def show(value: float | None) -> str:
        return "-" if value is None else f"{value:.2f}"

    return [
        f"{point['ratio']:g}",
        *(show(point[key]) for key in ("faithful", "unfaithful", "auc")),
        " to ".join(map(show, point["auc_interval"] or [None])),
        *(show(point["auc_by_fault"][fault]) for fault in FAULTS),
    ]
