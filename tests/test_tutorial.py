"""Follows docs/tutorial.md, by running the page's own code blocks in an empty folder."""

import io
import re
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

from common.config.load import compose_config
from tests.helpers import ROOT, read_jsonl, read_summary, run_here

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.DOTALL | re.MULTILINE)


def commands(block):
    return [shlex.split(line) for line in block.replace("\\\n", "").splitlines()]


def stated(pattern):
    """The number that the page's prose gives in this place."""
    return int(re.search(pattern, " ".join(PAGE.split()))[1])


# The last block trains published models, which need a download and far more time.
*FOLLOWED, REAL_MODELS = blocks("sh")


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The reader's folder, and each task's own folder and printed text."""
    home = tmp_path_factory.mktemp("tutorial")
    (script,) = blocks("python")
    (home / re.search(r"Save this script as `(.+?)`", PAGE)[1]).write_text(script)
    tasks = {}
    with chdir(home):
        for program, file, *arguments in commands("".join(FOLLOWED)):
            assert program == "python"
            if file != "run.py":
                subprocess.run([sys.executable, file, *arguments], check=True)
                continue
            settings = dict(argument.split("=", 1) for argument in arguments)
            folder = Path(settings.pop("output_dir"))
            with redirect_stdout(io.StringIO()) as printed:
                run_here(folder, *map("=".join, settings.items()), page=True)
            task = SimpleNamespace(folder=home / folder, printed=printed.getvalue())
            tasks[settings.get("task", "train")] = task
    return SimpleNamespace(home=home, **tasks)


def test_the_script_writes_the_rows_that_the_page_shows(tutorial):
    (beginning,) = blocks("csv")
    table = (tutorial.home / "circles/questions.csv").read_text()
    pictures = list((tutorial.home / "circles/pictures").iterdir())
    assert table.startswith(beginning)
    assert len(table.splitlines()) - 1 == len(pictures) == stated(r"draws (\d+) coloured")


def test_the_check_prints_what_the_page_shows(tutorial):
    (shown,) = blocks("text")
    assert shown in tutorial.check.printed


def test_training_leaves_the_files_that_the_page_lists(tutorial):
    listed = re.findall(r"^\| `(.+?)` \|", PAGE, re.MULTILINE)
    assert {"report.html", "final/"} <= set(listed)
    assert [name for name in listed if not (tutorial.train.folder / name).exists()] == []


def test_training_takes_the_steps_and_pays_the_terms_that_the_page_describes(tutorial):
    run = tutorial.train.folder
    rollouts = read_jsonl(run / "rollouts/step_000001.jsonl")
    questions = {line["question_id"] for line in rollouts}
    assert len(read_jsonl(run / "metrics.jsonl")) == stated(r"takes (\d+) steps")
    assert len(questions) == stated(r"each of (\d+) questions")
    assert len(rollouts) == len(questions) * stated(r"samples (\d+) responses")
    for line in rollouts:
        assert line["terms"].keys() == {"accuracy", "format", "consistency"}
        assert len(line["scs"]["answers"]) == stated(r"continues it (\d+) times")


def test_the_warm_start_teaches_the_tags_and_not_the_colours(tutorial):
    summary = read_summary(tutorial.train.folder)
    assert summary["unreadable_before"] < 0.2
    assert summary["accuracy_before"] < 0.6


def test_the_report_has_the_parts_that_the_page_points_to(tutorial):
    path = tutorial.home / re.search(r"Open `(.+?)` in a browser", PAGE)[1]
    report = path.read_text("utf-8")
    parts = re.findall(r"^- \*\*(\w+)\*\*", PAGE, re.MULTILINE)
    assert parts and all(f'id="{part}"' in report for part in parts)
    for shown in "What colour is the circle?", "data:image/jpeg", "Resampled from the cut":
        assert shown in report
    assert f"{read_summary(tutorial.train.folder)['accuracy_after']:.1%}" in report


def test_the_evaluation_repeats_the_last_validation_on_rows_that_were_not_trained_on(tutorial):
    run = tutorial.train.folder
    predictions = read_jsonl(tutorial.home / re.search(r"response to `(.+?)`", PAGE)[1])
    asked = {line["question_id"] for line in predictions}
    steps = (run / "rollouts").glob("*.jsonl")
    trained = {line["question_id"] for step in steps for line in read_jsonl(step)}
    assert len(asked) == stated(r"the (\d+) questions that training validated on")
    assert trained and not asked & trained
    accuracy = read_summary(tutorial.eval.folder)["accuracy"]
    assert accuracy == pytest.approx(read_summary(run)["accuracy_after"])
    assert f"{accuracy:.1%}" in tutorial.eval.printed


def test_the_plan_counts_the_real_model(tutorial):
    plan = read_summary(tutorial.plan.folder)
    assert plan["parameters"] > 3e9
    assert plan["gpu_gb"]["peak"] > 0 and plan["disk_gb"] > 0


def test_the_real_models_commands_ask_for_one_pass_and_all_of_validation(tutorial):
    for program, file, *arguments in commands(REAL_MODELS):
        assert (program, file) == ("python", "run.py")
        with chdir(tutorial.home):
            train = compose_config(arguments).train
        assert train.steps is None and train.epochs in (None, 1)
        assert train.eval_questions is None
