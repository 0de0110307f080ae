import json
import re

import pytest

from common.audit.sample import read_evaluations
from common.errors import UserError
from common.files import write_jsonl
from tests.common.audit.evaluations import evaluated
from tests.common.data.loading import BLUE, RED, png, write
from tests.helpers import noise_image, read_jsonl, read_summary, run_here


@pytest.fixture
def evaluation(tmp_path):
    return evaluated(tmp_path / "eval", "dataset.limit=4")


def audit(evaluation, *overrides):
    return run_here(evaluation.parent / "audit", "task=audit", f"input={evaluation}", *overrides)


def marks_file(evaluation, marks, encoding="utf-8", **fields):
    """In `marks`, a number stands for the id of that line's response."""
    ids = [one.id for one in read_evaluations([evaluation])[0].predictions.values()]
    entries = [{"id": ids[of] if isinstance(of, int) else of, "mark": mark} for of, mark in marks]
    record = {"format_version": 1, "drawn_with": "seed=7", "marks": entries} | fields
    path = evaluation.parent / "marks.json"
    path.write_text(json.dumps(record, indent=1), encoding=encoding, newline="\r\n")
    return f"task.marks={path}"


def test_a_real_evaluation_is_audited_in_its_published_order_only(tmp_path, warm_tiny):
    settings = f"model.name={warm_tiny}", "dataset.limit=16", "task.rotate_options=true"
    evaluation = run_here(tmp_path / "eval", "task=eval", "model=tiny", *settings)
    right = [line for line in read_jsonl(evaluation / "predictions.jsonl") if line["correct"]]
    published = {line["question_id"] for line in right if line["rotation"] == 0}
    assert 0 < len(published) < len(right)
    page = (audit(evaluation) / "audit.html").read_text(encoding="utf-8")
    assert sorted(re.findall(r'class="muted name">(.*?)<', page)) == sorted(published)
    assert "has changed" not in page


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_marks_saved_by_an_editor_count_and_foreign_ones_are_reported(evaluation, capsys, encoding):
    marks = [(0, "unsound"), (1, "sound"), (1, "sound"), ("elsewhere", "unsound")]
    folder = audit(evaluation, marks_file(evaluation, marks, encoding))
    assert read_summary(folder)["models"]["tiny"]["benchmarks"]["shapes"]["unfaithful"] == 0.5
    output = capsys.readouterr().out
    assert "left out: 1. They were made on the page of: seed=7" in output
    assert "50.0%" in output and "Responses left to mark: 2." in output


@pytest.mark.parametrize(
    ("marks", "fields", "message"),
    [
        ([], {}, "holds no mark"),
        ([("elsewhere", "sound")], {}, "None of the marks .* seed=7"),
        ([(0, "sound"), (1, "maybe")], {}, "mark 2 needs .* 'maybe'"),
        ([(0, "sound"), (0, "unsound")], {}, "both sound and unsound"),
        ([(0, "sound")], {"format_version": 2}, "Upgrade"),
    ],
)
def test_marks_that_give_no_true_rate_are_refused(evaluation, marks, fields, message):
    with pytest.raises(UserError, match=message):
        audit(evaluation, marks_file(evaluation, marks, **fields))


def test_other_files_are_not_taken_for_marks(evaluation):
    for name, message in ("absent.json", "is not a file"), ("summary.json", "no list of `marks`"):
        with pytest.raises(UserError, match=message):
            audit(evaluation, f"task.marks={evaluation / name}")


def test_a_mark_does_not_pass_to_another_response_to_the_same_question(tmp_path, evaluation):
    other = evaluated(tmp_path / "other", "dataset.limit=4", words="Otherwise")
    with pytest.raises(UserError, match="None of the marks"):
        audit(other, marks_file(evaluation, [(0, "sound")]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"correct": False}, "None of the 4 questions was answered right"),
        ({"question": "Another?"}, "has changed there, or is gone"),
        ({"response": None}, "line 1 is not as task=eval wrote it: response"),
    ],
)
def test_predictions_that_cannot_be_audited_are_refused(evaluation, change, message):
    log = evaluation / "predictions.jsonl"
    write_jsonl(log, [line | change for line in read_jsonl(log)])
    with pytest.raises(UserError, match=message):
        audit(evaluation)


def test_folders_that_cannot_be_audited_are_refused(tmp_path, evaluation):
    other = evaluated(tmp_path / "other", "dataset.limit=4", "dataset.split=train")
    for source, message in (
        (tmp_path, r"has no predictions\.jsonl"),
        (f"[{evaluation},{evaluation}]", "twice"),
        (f"[{evaluation},{other}]", "share no question"),
    ):
        with pytest.raises(UserError, match=message):
            run_here(tmp_path / "audit", "task=audit", f"input={source}")
    with pytest.raises(UserError, match="holds a run of task=eval"):
        run_here(evaluation, "task=audit", f"input={evaluation}")


def test_data_that_has_moved_is_named_with_the_way_out(tmp_path):
    (tmp_path / "rows.csv").write_text("question,A,B,answer\nWhich?,this,that,A\n")
    evaluation = evaluated(tmp_path / "eval", "dataset=file", f"dataset.path={tmp_path}/rows.csv")
    (tmp_path / "rows.csv").unlink()
    with pytest.raises(UserError, match=r"(?s)rows\.csv is not a.*under `dataset` in .*config"):
        audit(evaluation)


def test_an_unfinished_or_larger_evaluation_is_pointed_out(tmp_path, evaluation, capsys):
    other = evaluated(tmp_path / "other", "dataset.limit=3")
    (other / "summary.json").unlink()
    run_here(tmp_path / "audit", "task=audit", f"input=[{evaluation},{other}]")
    for text in capsys.readouterr().out, (tmp_path / "audit/audit.html").read_text("utf-8"):
        assert f"{other} is unfinished" in text
        assert f"{evaluation} has 4 questions. The draw is from the 3 in common." in text


def test_a_replaced_picture_is_pointed_out(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("question,A,B,answer,image\nWhich?,this,that,A,1.png\n")
    noise_image(8, 8).save(tmp_path / "1.png")
    evaluation = evaluated(tmp_path / "eval", "dataset=file", f"dataset.path={tmp_path}/rows.csv")
    for seed in 0, 1:
        noise_image(8, 8, seed).save(tmp_path / "1.png")
        for text in (audit(evaluation) / "audit.html").read_text("utf-8"), capsys.readouterr().out:
            assert ("may not be the one that the model saw" in text) == (seed == 1)


def test_an_evaluation_that_passed_over_its_validation_file_still_opens(tmp_path):
    for name, colour in ("rows", RED), ("second", BLUE):
        write(tmp_path / f"{name}.png", png(colour))
        write(tmp_path / f"{name}.csv", f"question,A,B,answer,image\nWhich?,x,y,A,{name}.png\n")
    data, second = ("dataset=file", f"dataset.path={tmp_path}/rows.csv"), tmp_path / "second.csv"
    new = evaluated(tmp_path / "new" / "eval", *data, f"dataset.validation_path={second}")
    old = evaluated(tmp_path / "old" / "eval", *data)
    shown = (audit(old) / "audit.html").read_text("utf-8")
    (old / "config.yaml").write_bytes((new / "config.yaml").read_bytes())
    pages = [(audit(folder) / "audit.html").read_text("utf-8") for folder in (old, new)]
    first, again, other = (re.findall(r"data:image/webp[^\"]+", page) for page in (shown, *pages))
    assert first == again != other and not any("has changed" in page for page in pages)


def test_so_does_one_of_rows_that_were_misread_then(tmp_path):
    rows = [
        {"question": "Is it? A: yes, B: no, C: nan", "answer": "B"},
        {"question": "What happens? A: this, B: that", "answer": "A"},
    ]
    file = write(tmp_path / "rows.jsonl", rows)
    evaluation = evaluated(tmp_path / "eval", "dataset=file", f"dataset.path={file}")
    first, second = read_jsonl(log := evaluation / "predictions.jsonl")
    write_jsonl(log, [first | {"options": ["yes", "no", "nan"]}, second])
    write(file, [rows[0], rows[1] | {"video": "clip.mp4"}])
    page = (audit(evaluation) / "audit.html").read_text("utf-8")
    assert "Is it?" in page and "What happens?" in page


def test_a_users_page_in_the_audits_folder_is_kept(evaluation):
    page = audit(evaluation) / "audit.html"
    page.write_text("mine")
    with pytest.raises(UserError, match=r"audit\.html: .*Move it away"):
        audit(evaluation)
    assert page.read_text() == "mine"
