"""Folders like those of `task=eval`, with responses that a test chooses."""

from common.config.load import compose_config
from common.data.datasets import load_evaluation
from common.data.question import digest_questions
from common.evaluation.study import question_record
from common.files import write_jsonl
from common.tracking.inputs import hold_to_inputs
from common.tracking.run_folder import open_run_folder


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
