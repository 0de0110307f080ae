"""From the readings of single questions to each measure's figure."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from common.evaluation.columns import most_asked
from common.evaluation.study import Record
from common.evaluation.tables import markdown_table
from common.statistics import bounded_interval, share_interval

WORST_CASES = 5


def summarize_readings(records: Sequence[Record], names: Iterable[str]) -> Record:
    right = sum(record["correct"] for record in records)
    return {
        "questions": len(records),
        "accuracy": right / len(records),
        "accuracy_interval": share_interval(right, len(records)),
        "measures": {
            name: _figures([record["measures"][name] for record in records]) for name in names
        },
    }


def _figures(readings: Sequence[Record]) -> Record:
    values = [reading["value"] for reading in readings if reading["value"] is not None]
    reasons = Counter(reading["why_not"] for reading in readings if reading["value"] is None)
    events: dict[str, list[bool]] = {}
    for reading in readings:
        for name, happened in reading.get("tallies", {}).items():
            events.setdefault(name, []).append(happened)
    return {
        "value": fmean(values) if values else None,
        "interval": bounded_interval(values) if values else None,
        "questions": len(values),
        "not_measured": dict(reasons.most_common()),
        "tallies": {
            name: {
                "count": sum(seen),
                "of": len(seen),
                "interval": share_interval(sum(seen), len(seen)),
            }
            for name, seen in events.items()
        },
    }


def worst_cases(records: Sequence[Record], name: str) -> list[Record]:
    """The lowest values below 1. Right answers come first, since training would pay for them."""

    def value(record: Record) -> float | None:
        found: float | None = record["measures"][name]["value"]
        return found

    flawed = [record for record in records if value(record) not in (None, 1)]
    return sorted(flawed, key=lambda one: (round(value(one) or 0, 2), not one["correct"]))[
        :WORST_CASES
    ]


def describe_measures(summary: Mapping[str, Any]) -> str:
    rows = [
        [
            "accuracy",
            *_cells(summary["accuracy"], summary["accuracy_interval"], summary["questions"]),
        ],
        *(
            [name, *_cells(one["value"], one["interval"], one["questions"])]
            for name, one in summary["measures"].items()
        ),
    ]
    remarks = [
        f"- {name}: {remark}"
        for name, figures in summary["measures"].items()
        for remark in remarks_on(figures)
    ]
    benchmarks = summary.get("benchmarks", {})
    breakdowns = [("benchmark", benchmarks)] * (len(benchmarks) > 1)
    breakdowns += summary.get("by", {}).items()
    parts = [
        markdown_table(("Measure", "Value", "95% interval", "Questions"), rows),
        "\n".join(remarks),
    ]
    for column, groups in breakdowns:
        parts += _breakdown(column, groups, list(summary["measures"]))
    return "\n\n".join(filter(None, parts))


def _breakdown(column: str, groups: Mapping[str, Record], names: Sequence[str]) -> tuple[str, str]:
    shown, remark = most_asked(column, groups)
    rows = [
        [label, str(one["questions"]), _shown(one["accuracy"])]
        + [_shown(one["measures"][name]["value"]) for name in names]
        for label, one in shown
    ]
    return markdown_table((column, "Questions", "accuracy", *names), rows), remark


def remarks_on(figures: Mapping[str, Any]) -> list[str]:
    """What a reader must know beside a measure's figure."""
    trained = "The model was trained on this measure, so judge it by the others."
    tallies = [
        f"{name.replace('_', ' ').capitalize()}: {tally['count']} of {tally['of']}."
        for name, tally in figures["tallies"].items()
    ]
    gaps = [f"Not measured on {count}. {why}" for why, count in figures["not_measured"].items()]
    return [*[trained] * figures.get("trained_on", False), *tallies, *gaps]


def _cells(value: float | None, interval: Sequence[float] | None, questions: int) -> list[str]:
    span = " to ".join(map(_shown, interval)) if interval else "-"
    return [_shown(value), span, str(questions)]


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
