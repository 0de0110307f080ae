"""From predictions to the results table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from common.evaluation.study import Record, by_dataset
from common.evaluation.tables import markdown_table
from common.statistics import share_interval


def summarize_predictions(records: Sequence[Record], rotated: bool) -> Record:
    """The main figures are those of the published order, so rotating does not change them."""
    benchmarks = {}
    for name, lines in by_dataset(records).items():
        benchmarks[name] = _figures([line for line in lines if line["rotation"] == 0])
        if rotated:
            benchmarks[name]["rotation"] = _rotation_figures(lines)
    return _average(list(benchmarks.values())) | {"benchmarks": benchmarks}


def _figures(lines: Sequence[Record]) -> Record:
    right = sum(line["correct"] for line in lines)
    return {
        "questions": len(lines),
        "accuracy": right / len(lines),
        "accuracy_interval": share_interval(right, len(lines)),
        "unreadable": fmean(line["answer"] is None for line in lines),
        "cut_off": fmean(line["cut_off"] for line in lines),
    }


def _average(benchmarks: Sequence[Record]) -> Record:
    """Each benchmark counts the same, as in the paper's table, whatever its size."""
    accuracy = fmean(one["accuracy"] for one in benchmarks)
    # The distances to the ends of independent intervals add as errors do (the MOVER method).
    below, above = (
        math.hypot(*(one["accuracy_interval"][end] - one["accuracy"] for one in benchmarks))
        / len(benchmarks)
        for end in (0, 1)
    )
    return {
        "questions": sum(one["questions"] for one in benchmarks),
        "accuracy": accuracy,
        "accuracy_interval": (max(0.0, accuracy - below), min(1.0, accuracy + above)),
        "unreadable": fmean(one["unreadable"] for one in benchmarks),
        "cut_off": fmean(one["cut_off"] for one in benchmarks),
    }


def _rotation_figures(lines: Sequence[Record]) -> Record | None:
    by_question: dict[str, list[Record]] = {}
    for line in lines:
        by_question.setdefault(line["question_id"], []).append(line)
    rotated = [forms for forms in by_question.values() if len(forms) > 1]
    if not rotated:
        return None
    always = sum(all(form["correct"] for form in forms) for forms in rotated)
    answered = [form for forms in rotated for form in forms if form["answer"] is not None]
    given, gold = (Counter(form[key] for form in answered) for key in ("answer", "gold"))
    return {
        "questions": len(rotated),
        "accuracy": fmean(fmean(form["correct"] for form in forms) for forms in rotated),
        "always_right": always / len(rotated),
        "always_right_interval": share_interval(always, len(rotated)),
        "letters": {
            letter: {"given": given[letter] / len(answered), "gold": gold[letter] / len(answered)}
            for letter in sorted(given | gold)
        },
    }


def describe_results(summary: Mapping[str, Any]) -> str:
    benchmarks = summary["benchmarks"]
    named = [*benchmarks.items(), *[("average", summary)] * (len(benchmarks) > 1)]
    header = ("Benchmark", "Questions", "Accuracy", "95% interval", "Unreadable", "Cut off")
    table = markdown_table(header, [_row(*pair) for pair in named])
    if not any("rotation" in figures for figures in benchmarks.values()):
        return table
    header = (
        *("Benchmark", "Rotated", "Mean accuracy", "Always right", "95% interval"),
        "Favourite letter",
    )
    rows = [_rotation_row(name, figures["rotation"]) for name, figures in benchmarks.items()]
    return f"{table}\n\n{markdown_table(header, rows)}"


def _row(name: str, figures: Mapping[str, Any]) -> list[str]:
    return [
        name,
        str(figures["questions"]),
        f"{figures['accuracy']:.1%}",
        _span(figures["accuracy_interval"]),
        f"{figures['unreadable']:.1%}",
        f"{figures['cut_off']:.1%}",
    ]


def _rotation_row(name: str, figures: Mapping[str, Any] | None) -> list[str]:
    if figures is None:
        return [name, "0", *"----"]
    letters = figures["letters"]
    letter = max(letters, key=lambda one: letters[one]["given"] - letters[one]["gold"], default="")
    return [
        name,
        str(figures["questions"]),
        f"{figures['accuracy']:.1%}",
        f"{figures['always_right']:.1%}",
        _span(figures["always_right_interval"]),
        "{}: {given:.0%} of answers, {gold:.0%} of golds".format(letter, **letters[letter])
        if letter
        else "-",
    ]


def _span(interval: Sequence[float]) -> str:
    return "{:.1%} to {:.1%}".format(*interval)
