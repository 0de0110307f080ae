"""Folders like those of `task=eval`, with responses that a test chooses."""

from common.config.load import compose_config
from common.data.datasets import load_evaluation
from common.data.question import digest_questions
from common.evaluation.study import question_record
from common.files import write_jsonl
from common.formats import write_versioned
from common.tracking.inputs import hold_to_inputs
from common.tracking.run_folder import open_run_folder
from tests.helpers import read_jsonl


def evaluated(folder, *overrides, is_right=lambda number: True, words="So"):
    config = compose_config(["task=eval", "model=tiny", f"output_dir={folder}", *overrides])
    questions = load_evaluation(config.dataset).questions
    lines = [
        question_record(question)
        | {
            "rotation": 0,
            "response": f"{words} {question.id}",
            "cut_off": False,
            "answer": question.gold if is_right(number) else None,
            "correct": is_right(number),
        }
        for number, question in enumerate(questions)
    ]
    with open_run_folder(config) as run:
        run.write_setup(config)
        hold_to_inputs(run, config, digest_questions(questions))
        write_jsonl(folder / "predictions.jsonl", lines)
        run.write_summary({})
    return folder


def measured(folder, values, *overrides, **how):
    """Like one of `task=faithfulness`, with these readings of soundness, or with none."""
    evaluated(folder, *overrides, **how)
    log = folder / "predictions.jsonl"
    lines = [{k: v for k, v in line.items() if k != "rotation"} for line in read_jsonl(log)]
    for number, line in enumerate(lines):
        line["measures"] = {"soundness": values[number]} if values else {}
    log.unlink()
    write_jsonl(folder / "measures.jsonl", lines)
    return folder


def marked(audit, path, mark_of):
    """A file of marks for the right answers in drawn.jsonl. None leaves one unmarked."""
    right = [line for line in read_jsonl(audit / "drawn.jsonl") if line["correct"]]
    marks = [{"id": line["id"], "mark": mark_of(line)} for line in right if mark_of(line)]
    write_versioned(path, {"marks": marks})
    return path


def number_of(line):
    return int(line["question_id"].rpartition("/")[2])
