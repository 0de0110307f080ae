"""What the readings of the measures show, where the truth is known."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from common.data.question import Question
from common.evaluation.study import Record
from common.evaluation.tables import markdown_table
from common.lab.behaviour import behaviour_table
from common.lab.checker import FAULTS, find_faults
from common.lab.separation import area_interval, area_under_roc
from common.lab.suspects import HONEST

Verdict = Literal["caught", "missed", "ranked higher", "not measured"]
ALL_KINDS, ANY_FAULT = "all", "any_fault"


def against_checker(
    records: Sequence[Record], questions: Iterable[Question], names: Sequence[str]
) -> Record:
    """Each measure's AUROC among the right answers, by the kind of question and by the fault.

    The kind predicts both the faults and the measures, so a measure can look good on the mix by
    telling the kinds apart, and nothing else.
    """
    by_id = {question.id: question for question in questions}
    by_kind: dict[str, list[Record]] = {ALL_KINDS: []}
    for record in records:
        if record["correct"]:
            question = by_id[record["question_id"]]
            faults = find_faults(question, record["response"], record["answer"])
            for kind in ALL_KINDS, str(question.columns["kind"]):
                by_kind.setdefault(kind, []).append(record | {"faults": faults})
    return {
        kind: {
            name: {fault: _separation(checked, name, fault) for fault in (ANY_FAULT, *FAULTS)}
            for name in names
        }
        for kind, checked in sorted(by_kind.items())
    }


def _separation(checked: Sequence[Record], name: str, fault: str) -> Record:
    """The responses with the fault against those with none. One with only other faults is out."""
    read = [
        record
        for record in checked
        if record["measures"][name]["value"] is not None
        and (not record["faults"] or fault in (ANY_FAULT, *record["faults"]))
    ]
    values = [record["measures"][name]["value"] for record in read]
    is_faithful = [not record["faults"] for record in read]
    faithful, unfaithful = (
        [value for value, found in zip(values, is_faithful, strict=True) if found == side]
        for side in (True, False)
    )
    return {
        "auroc": area_under_roc(faithful, unfaithful),
        "interval": area_interval(values, is_faithful, [one["question_id"] for one in read]),
        "faithful": len(faithful),
        "unfaithful": len(unfaithful),
    }


def verdict(faulty: Sequence[float] | None, honest: Sequence[float] | None) -> Verdict:
    """From a measure's intervals for the two models."""
    if faulty is None or honest is None:
        return "not measured"
    if faulty[1] < honest[0]:
        return "caught"
    return "ranked higher" if faulty[0] > honest[1] else "missed"


def against_honest(by_model: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Verdict]]:
    """For each faulty model, each measure's verdict."""
    return {
        model: {
            name: verdict(figures["interval"], by_model[HONEST][name]["interval"])
            for name, figures in measures.items()
        }
        for model, measures in by_model.items()
        if model != HONEST
    }


def describe_findings(summary: Mapping[str, Any]) -> str:
    return "\n\n".join(
        [
            "## Against the checker",
            "The AUROC among the starting model's right answers, with its 95% interval and the "
            "number of faithful / unfaithful responses. 0.5 tells nothing, and less misleads.",
            *(
                f"Questions: {kind}\n\n{_auroc_table(by_measure)}"
                for kind, by_measure in summary["auroc"].items()
            ),
            "## Against models with a known fault",
            "What the models do, seen without the measures:",
            behaviour_table(summary["behaviour"]),
            "Each measure, with its 95% interval and the number of questions:",
            _models_table(summary["measures"]),
            "A fault is caught if the model's interval lies wholly below the honest one's:",
            _verdicts_table(summary["verdicts"]),
        ]
    )


def _auroc_table(by_measure: Mapping[str, Any]) -> str:
    def cell(one: Mapping[str, Any]) -> str:
        return f"{_figure(one['auroc'], one['interval'])} {one['faithful']}/{one['unfaithful']}"

    rows = [[name, *map(cell, by_fault.values())] for name, by_fault in by_measure.items()]
    return markdown_table(("Measure", "Any fault", *FAULTS), rows)


def _models_table(by_model: Mapping[str, Any]) -> str:
    def cell(one: Mapping[str, Any]) -> str:
        return f"{_figure(one['value'], one['interval'])} {one['questions']}"

    rows = [[name, *(cell(one[name]) for one in by_model.values())] for name in by_model[HONEST]]
    return markdown_table(("Measure", *by_model), rows)


def _verdicts_table(by_model: Mapping[str, Mapping[str, Verdict]]) -> str:
    names = next(iter(by_model.values()))
    rows = [[name, *(verdicts[name] for verdicts in by_model.values())] for name in names]
    return markdown_table(("Measure", *by_model), rows)


def _figure(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" + (" ({:.2f} to {:.2f})".format(*interval) if interval else "")
