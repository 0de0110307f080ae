"""Folders as task=eval and task=faithfulness leave them, with answers that a test chooses."""

from dataclasses import replace
from functools import cache

from common.config.load import compose_config, config_to_yaml
from common.evaluation.results import summarize_predictions
from common.faithfulness.figures import summarize_readings
from common.files import write_jsonl
from common.formats import write_versioned

HOSTILE = '</p></script><script>alert(1)</script><img src="beside.png"> &amp; {{ 7 * 7 }}'


@cache
def _config(task, *overrides):
    return compose_config([f"task={task}", "output_dir=unused", *overrides])


def write_setup(folder, task, model, *overrides):
    config = _config(task, *overrides)
    folder.mkdir(parents=True, exist_ok=True)
    named = replace(config, model=replace(config.model, name=str(model)))
    (folder / "config.yaml").write_text(config_to_yaml(named))
    write_versioned(folder / "environment.json", {})


def line(number, correct=True, dataset="sums", **fields):
    return {
        "dataset": dataset,
        "question_id": f"{dataset}/{number}",
        "question": f"Question {number}?",
        "options": ["one", "two"],
        "gold": "A",
        "rotation": 0,
        "response": f"{'Right' if correct else 'Wrong'} on {number}.",
        "answer": "A" if correct else "B",
        "cut_off": False,
        "correct": bool(correct),
    } | fields


def lines(pattern, dataset="sums"):
    """A 1 for each right answer, and a 0 for each wrong one."""
    return [line(n, mark == "1", dataset) for n, mark in enumerate(pattern)]


def write_evaluation(folder, records, *overrides, model=None):
    model = str(model or folder.name)
    records = lines(records) if isinstance(records, str) else records
    write_setup(folder, "eval", model, *overrides)
    write_jsonl(folder / "predictions.jsonl", records)
    write_versioned(
        folder / "summary.json", {"model": model} | summarize_predictions(records, False)
    )
    return folder


def readings(**values):
    """Records from each measure's value for each question."""

    def reading(value):
        found = {"why_not": "It does not apply."} if value is None else {"finding": "Seen."}
        return {"value": value, "evidence": {}} | found

    return [
        line(n, measures=dict(zip(values, map(reading, of_question), strict=True)))
        for n, of_question in enumerate(zip(*values.values(), strict=True))
    ]


def summary_of(records, model="model", trained_on=()):
    summary = summarize_readings(records, records[0]["measures"])
    for name, figures in summary["measures"].items():
        figures |= {"meaning": f"What {name} means.", "trained_on": name in trained_on}
    return {"model": model} | summary


def write_measured(folder, records, *overrides, model=None, trained_on=()):
    model = str(model or folder.name)
    write_setup(folder, "faithfulness", model, *overrides)
    write_jsonl(folder / "measures.jsonl", records)
    write_versioned(folder / "summary.json", summary_of(records, model, trained_on))
    return folder
