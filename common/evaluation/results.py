"""From predictions to the results table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from common.evaluation.columns import most_asked
from common.evaluation.pass_at import pass_at_each_k, shown_ks
from common.evaluation.study import Record, by_dataset
from common.evaluation.tables import markdown_table
from common.statistics import bounded_interval, share_interval

Interval = tuple[float, float]
_Named = Sequence[tuple[str, Mapping[str, Any]]]


def summarize_predictions(records: Sequence[Record], rotated: bool) -> Record:
    parts = by_dataset(records).items()
    benchmarks = {name: summarize_group(lines, rotated) for name, lines in parts}
    return _average(list(benchmarks.values())) | {"benchmarks": benchmarks}


def summarize_group(lines: Sequence[Record], rotated: bool) -> Record:
    """The main figures are those of the published order, so rotating does not change them."""
    figures = _figures([line for line in lines if line["rotation"] == 0])
    return figures | ({"rotation": _rotation_figures(lines)} if rotated else {})


def _figures(lines: Sequence[Record]) -> Record:
    questions = _split(lines, "question_id")
    chances = [pass_at_each_k(sum(line["correct"] for line in one), len(one)) for one in questions]
    by_k = {str(k): shares for k, shares in enumerate(zip(*chances, strict=False), start=1)}
    pass_at = {k: fmean(shares) for k, shares in by_k.items()}
    intervals = {k: _interval(shares, len(by_k)) for k, shares in by_k.items()}
    return {
        "questions": len(questions),
        "accuracy": pass_at["1"],
        "accuracy_interval": intervals["1"],
        "unreadable": fmean(line["answer"] is None for line in lines),
        "cut_off": fmean(line["cut_off"] for line in lines),
        "pass_at": pass_at,
        "pass_at_interval": intervals,
    }


def _split(lines: Sequence[Record], key: str) -> list[list[Record]]:
    groups: dict[object, list[Record]] = {}
    for line in lines:
        groups.setdefault(line.get(key), []).append(line)
    return list(groups.values())


def _interval(shares: Sequence[float], samples: int) -> Interval:
    """From a share for each question, since the responses to one question are not independent."""
    if samples == 1:
        return share_interval(round(sum(shares)), len(shares))
    return bounded_interval(shares)


def _average(benchmarks: Sequence[Record]) -> Record:
    """Each benchmark counts the same, as in the paper's table, whatever its size."""
    pass_at, intervals = {}, {}
    for k in min((one["pass_at"] for one in benchmarks), key=len):
        pass_at[k], intervals[k] = _combine(
            [(one["pass_at"][k], one["pass_at_interval"][k]) for one in benchmarks]
        )
    return {
        "questions": sum(one["questions"] for one in benchmarks),
        "samples": len(pass_at),
        "accuracy": pass_at["1"],
        "accuracy_interval": intervals["1"],
        "unreadable": fmean(one["unreadable"] for one in benchmarks),
        "cut_off": fmean(one["cut_off"] for one in benchmarks),
        "pass_at": pass_at,
        "pass_at_interval": intervals,
    }


def _combine(estimates: Sequence[tuple[float, Interval]]) -> tuple[float, Interval]:
    """The distances to the ends of independent intervals add as errors do (the MOVER method)."""
    mean = fmean(share for share, _ in estimates)
    below, above = (
        math.hypot(*(interval[end] - share for share, interval in estimates)) / len(estimates)
        for end in (0, 1)
    )
    return mean, (max(0.0, mean - below), min(1.0, mean + above))


def _rotation_figures(lines: Sequence[Record]) -> Record | None:
    rotated = [one for one in _split(lines, "question_id") if any(f["rotation"] for f in one)]
    if not rotated:
        return None
    # A round has one response to each order, so more samples do not make it harder to pass.
    rounds = [_split(forms, "sample") for forms in rotated]
    always = [fmean(all(form["correct"] for form in one) for one in each) for each in rounds]
    answered = [form for forms in rotated for form in forms if form["answer"] is not None]
    given, gold = (Counter(form[key] for form in answered) for key in ("answer", "gold"))
    return {
        "questions": len(rotated),
        "accuracy": fmean(fmean(form["correct"] for form in forms) for forms in rotated),
        "always_right": fmean(always),
        "always_right_interval": _interval(always, len(rounds[0])),
        "letters": {
            letter: {"given": given[letter] / len(answered), "gold": gold[letter] / len(answered)}
            for letter in sorted(given | gold)
        },
    }


def describe_results(summary: Mapping[str, Any]) -> str:
    benchmarks, samples = summary["benchmarks"], summary.get("samples", 1)
    named = [*benchmarks.items(), *[("average", summary)] * (len(benchmarks) > 1)]
    parts = [_accuracy_table("Benchmark", named)]
    if samples > 1:
        parts.append(
            f"Accuracy is the mean over {samples} sampled responses to each question. pass@k is "
            "the chance\nthat at least one of k is right, with its 95% interval."
        )
        parts.append(_pass_table(named, shown_ks(samples)))
    if any("rotation" in figures for figures in benchmarks.values()):
        parts.append(_rotation_table(benchmarks))
    for column, groups in summary.get("by", {}).items():
        shown, remark = most_asked(column, groups)
        parts += [_accuracy_table(column, shown, [str(samples)] * (samples > 1)), remark]
    return "\n\n".join(filter(None, parts))


def _accuracy_table(title: str, named: _Named, ks: Sequence[str] = ()) -> str:
    header = (title, "Questions", "Accuracy", "95% interval", "Unreadable", "Cut off")
    rows = [
        [*_row(name, figures), *(_pass_cell(figures, k) for k in ks)] for name, figures in named
    ]
    return markdown_table([*header, *(f"pass@{k}" for k in ks)], rows)


def _pass_table(named: _Named, ks: Sequence[int]) -> str:
    rows = [[name, *(_pass_cell(figures, str(k)) for k in ks)] for name, figures in named]
    return markdown_table(["Benchmark", *(f"pass@{k}" for k in ks)], rows)


def _pass_cell(figures: Mapping[str, Any], k: str) -> str:
    low, high = (100 * end for end in figures["pass_at_interval"][k])
    return f"{figures['pass_at'][k]:.1%} ({low:.0f} to {high:.0f})"


def _rotation_table(benchmarks: Mapping[str, Any]) -> str:
    header = (
        *("Benchmark", "Rotated", "Mean accuracy", "Always right", "95% interval"),
        "Favourite letter",
    )
    rows = [_rotation_row(name, figures["rotation"]) for name, figures in benchmarks.items()]
    return markdown_table(header, rows)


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
