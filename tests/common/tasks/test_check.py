"""`task=check`, and the same screening before training's first step."""

import io
import json
import os
import sys

import pytest
from PIL import Image
from transformers import PreTrainedModel

import run
from common.errors import UserError
from tests.common.data.loading import BLUE, RED, png, write
from tests.helpers import noise_image, read_jsonl, read_summary, run_here


def rows(count, **fields):
    row = {"options": ["red", "blue"], "images": ["red.png"]}
    return [
        {"id": f"q{n}", "question": f"Colour {n}?", "answer": "AAAB"[n % 4]} | row | fields
        for n in range(count)
    ]


@pytest.fixture
def start(tmp_path, tiny_folder):
    write(tmp_path / "red.png", png(RED))

    def start(content, *overrides):
        file = write(tmp_path / "data.jsonl", content)
        common = "model=tiny", f"model.name={tiny_folder}", "dataset=file", f"dataset.path={file}"
        return run_here(tmp_path / "out", *common, *overrides)

    return start


def test_check_lists_every_row_and_loads_no_weights(start, capsys, monkeypatch):
    monkeypatch.setattr(PreTrainedModel, "from_pretrained", None)
    odd = [
        {"id": "open", "question": "1 + 1?", "answer": "2", "rationale": "Add."},
        rows(1, id="long", question="x" * 2000)[0],
        rows(1, id="wrong", answer="C")[0],
    ]
    out = start(rows(40) + odd, "task=check")
    lines, summary = read_jsonl(out / "questions.jsonl"), read_summary(out)
    assert [line["id"] for line in lines] == [f"q{n}" for n in range(40)] + ["open"]
    fields = [[line[key] for key in ("question", "options", "gold", "images")] for line in lines]
    assert fields[3] == ["Colour 3?", ["red", "blue"], "B", 1] and fields[-1] == [
        "1 + 1?",
        [],
        "2",
        0,
    ]
    trained = [line["gold"] for line in lines if not line["held_out"]]
    assert (summary["train"], summary["held_out"]) == (len(trained), 41 - len(trained))
    assert 30 < len(trained) < 41
    assert summary["gold_letters"] == {"A": trained.count("A"), "B": trained.count("B")}
    assert summary["prompt_tokens"]["shortest"] == min(line["prompt_tokens"] for line in lines)
    assert summary["prompt_tokens"]["longest"] > 2000
    reasons = {row["id"]: row["reason"] for row in read_jsonl(out / "skipped.jsonl")}
    assert "data.jsonl, line 42: its prompt has" in reasons["long"]
    assert "data.jsonl, line 43: the gold answer 'C'" in reasons["wrong"]
    assert "would stop" not in capsys.readouterr().out


def test_check_finds_questions_that_are_evaluated_on_too(start, tmp_path, capsys):
    write(tmp_path / "blue.png", png(BLUE))
    Image.new("RGB", (8, 8), RED).save(tmp_path / "red.bmp")
    first, second, third = rows(3)
    same = first | {"question": "colour  0?", "options": ["blue", "red"], "images": ["red.bmp"]}
    val = write(tmp_path / "val.jsonl", [same, second | {"images": ["blue.png"]}])
    test = write(tmp_path / "other.jsonl", [third, first | {"question": "New?"}])
    others = f"dataset.validation_path={val}", f"+task.against.file={test}"
    overlap = read_jsonl(start(rows(3), "task=check", *others) / "overlap.jsonl")
    found = [(row["place"], row["train_id"]) for row in overlap]
    assert found == [(f"{val}, line 1", "q0"), (f"{test}, line 1", "q2")]
    assert "2 of 4 validation and test questions" in capsys.readouterr().out


def test_check_compares_with_the_sets_own_test_split(start):
    splits = [row | {"split": "train"} for row in rows(2)] + rows(1, id="t", split="test")
    overlap = read_jsonl(start(splits, "task=check", "train.eval_every=0") / "overlap.jsonl")
    assert [(row["id"], row["train_id"]) for row in overlap] == [("test/t", "q0")]


def test_damaged_and_huge_images_are_reported_by_row_before_step_one(start, tmp_path):
    photo = io.BytesIO()
    noise_image(64, 64).save(photo, "JPEG")
    write(tmp_path / "cut.jpg", photo.getvalue()[:-900])
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    Image.new("1", (14000, 14000)).save(tmp_path / "bomb.png")
    write(tmp_path / "script.png", "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\nshowpage\n")
    os.mkfifo(tmp_path / "pipe.png")
    reasons = {
        "cut.jpg": "truncated",
        "huge.png": "9000 by 9000, above the limit of 64 million pixels",
        "bomb.png": "above the limit of 64 million pixels",
        "script.png": "none of PNG",
        "pipe.png": "no such file",
        "gone.png": "no such file",
    }
    content = [rows(1, id=name, images=[name])[0] for name in reasons] + rows(20)
    with pytest.raises(UserError, match=r"6 of 26 rows of file are bad.*dataset\.max_skipped"):
        start(content, "train.eval_every=0")
    skipped = read_jsonl(tmp_path / "out" / "skipped.jsonl")
    for line, (row, words) in enumerate(zip(skipped, reasons.values(), strict=True), start=1):
        assert f"data.jsonl, line {line}: image " in row["reason"] and words in row["reason"]
    assert not (tmp_path / "out" / "metrics.jsonl").exists()


def test_five_percent_of_bad_rows_pass_and_more_need_leave(start, tmp_path, capsys):
    short = "train.steps=1", "train.eval_every=0", "train.warm_start.steps=0", "reward=outcome"
    short += "rollout.questions=2", "rollout.samples=2", "rollout.max_new_tokens=2"
    bad = rows(1, id="bad", answer="Z")
    with pytest.raises(UserError, match=r"1 of 19 rows of file are bad \(5.3%\)"):
        start(rows(18) + bad, *short)
    out = start(rows(18) + bad, *short, "dataset.max_skipped=0.1")
    assert len(read_jsonl(out / "metrics.jsonl")) == 1
    assert "data.jsonl, line 19: the gold answer 'Z'" in capsys.readouterr().out
    out.rename(tmp_path / "first")
    for good, stops in (19, False), (18, True):
        start(rows(good) + bad, "task=check")
        assert ("A run would stop" in capsys.readouterr().out) == stops


@pytest.mark.parametrize("chdir", [False, True])
def test_a_relative_path_finds_the_same_file(tmp_path, tiny_folder, monkeypatch, chdir):
    for folder, question in (tmp_path, "Right?"), (tmp_path / "job", "Decoy?"):
        write(folder / "data" / "rows.jsonl", rows(1, question=question))
    write(tmp_path / "data" / "red.png", png())
    arguments = ["task=check", f"model.name={tiny_folder}", "dataset=file", "output_dir=out"]
    arguments += ["dataset.path=data/rows.jsonl", f"hydra.job.chdir={chdir}", "hydra.run.dir=job"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["run.py", *arguments])
    run.main()
    line = json.loads((tmp_path / "out" / "questions.jsonl").read_text())
    assert (line["question"], line["images"]) == ("Right?", 1)
