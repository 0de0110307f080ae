"""The real samples, against what their own fields say."""

import json
import re
from collections import Counter
from string import ascii_uppercase as LETTERS

import pytest

from common.data.datasets import load_dataset
from common.errors import UserError
from tests.common.data.loading import RED, essence, png, read, settings, write


def rows_of(file):
    if file.suffix == ".jsonl":
        return [json.loads(line) for line in file.read_text().split("\n") if line]
    rows = json.loads(file.read_text())
    return list(rows.values()) if isinstance(rows, dict) else rows


def has_images(dataset):
    return all(image.is_file() for question in dataset.questions for image in question.images)


def test_scienceqa(shared_data):
    dataset = read(shared_data / "scienceqa", "scienceqa")
    rows = rows_of(shared_data / "scienceqa" / "problems.json")
    for asked, row in zip(dataset.questions, rows, strict=True):
        assert (list(asked.options), asked.gold) == (row["choices"], LETTERS[row["answer"]])
        assert asked.text == f"{row['hint'].strip()}\n{row['question']}".strip()
        assert asked.rationale == (row["solution"] or row["lecture"]).strip()
    assert has_images(dataset) and sum(len(asked.images) for asked in dataset.questions) == 79


@pytest.mark.parametrize(
    ("name", "file", "column", "images"),
    [
        ("mathvision", "test.jsonl", "options", True),
        ("mmmu", "with_images.jsonl", "options", True),
        ("mmmu", "validation_no_images.jsonl", "options", False),
        ("m3cot", "test_no_images.jsonl", "choices", False),
    ],
)
def test_samples_that_list_their_options(shared_data, name, file, column, images):
    dataset = read(shared_data / name / file, name, open_questions=True)
    for asked, row in zip(dataset.questions, rows_of(shared_data / name / file), strict=True):
        assert (list(asked.options), asked.gold) == (
            [o.strip() for o in row[column]],
            row["answer"],
        )
        assert len(asked.images) == max(1, sum(bool(re.match(r"image_\d", key)) for key in row))
        assert asked.text.startswith(row.get("context", "").strip()) and asked.source == name
    assert has_images(dataset) == images


def test_open_questions_are_left_out_by_default_and_are_not_bad(shared_data):
    dataset = read(shared_data / "mathvision", "mathvision")
    assert (len(dataset.questions), len(dataset.skipped)) == (95, 25)
    assert all("open question" in row.reason and not row.is_bad for row in dataset.skipped)


def test_wemath(shared_data):
    dataset = read(shared_data / "wemath", "wemath")
    rows = rows_of(shared_data / "wemath" / "testmini.json")
    for asked, row in zip(dataset.questions, rows, strict=True):
        # With their letters put back, the options are the source's text but for its separators.
        relisted = "".join(f"{a}.{text}" for a, text in zip(LETTERS, asked.options, strict=False))
        written = row["option"].replace("．", ".").replace("No.; F.", "No.; D.")
        assert re.sub(r"[;\s]", "", relisted) == re.sub(r"[;\s]", "", written)
        assert asked.gold == row["answer"] and asked.options[-1] == "No correct answer"
        assert not any(re.search(r"[; ][A-G]\. \S", option) for option in asked.options)
    assert has_images(dataset) and len({asked.id for asked in dataset.questions}) == 118


def test_wemaths_gold_follows_its_option_past_a_skipped_letter(tmp_path):
    rows = [{"question": "Q", "option": "A. x; B. y; F. z", "answer": gold} for gold in "FC"]
    dataset = read(write(tmp_path / "testmini.json", rows), "wemath")
    assert "no option has" in dataset.skipped.pop().reason
    assert essence(dataset) == [("Q", ("x", "y", "z"), "C", [])]


@pytest.mark.parametrize(
    ("file", "questions", "reasons"),
    [
        ("testmini_text_only.json", 53, {"several right": 2}),
        ("testmini_no_images.json", 5, {}),
        ("visualizer.json", 49, {"several right": 2, "only in its picture": 9}),
    ],
)
def test_mathverse(shared_data, file, questions, reasons):
    dataset = read(shared_data / "mathverse" / file, "mathverse", open_questions=True)
    assert len(dataset.questions) == questions
    found = Counter(next(r for r in reasons if r in row.reason) for row in dataset.skipped)
    assert found == reasons
    for asked in dataset.questions:
        row = asked.columns
        assert bool(asked.options) == row["question_type"].startswith("multi")
        if asked.options:
            listed = row.get("choices") or row["question"].split("\n")[-len(asked.options) :]
            assert [f"{a}{text}" for a, text in zip(LETTERS, asked.options, strict=False)] == [
                line[0] + (line[2:].strip() or line[0]) for line in listed
            ]
            right = asked.options[LETTERS.index(asked.gold)]
            assert row["answer"] in (asked.gold, f"({asked.gold})", right)
            assert "Choice" not in asked.text


def test_the_steps_of_one_problem_are_held_out_together(tmp_path):
    row = {"question": "Q", "option": "A. x; B. y", "answer": "A"}
    rows = [row | {"ID": f"3steps_{n // 4}", "question number": n} for n in range(200)]
    dataset = load_dataset(settings("wemath", write(tmp_path / "testmini.json", rows)))
    train, held = ({q.columns["ID"] for q in side} for side in (dataset.train, dataset.validation))
    assert held and not train & held


def test_a_checkout_of_the_authors_repository(tmp_path):
    row = {"id": "1", "question": "Q", "choices": ["x", "y"], "answer": "B", "rationale": "So."}
    write(tmp_path / "data" / "images" / "1.png", png())
    for split in "train", "dev", "test":
        write(tmp_path / "data" / f"{split}.jsonl", [row | {"image": "data/images/1.png"}])
    write(tmp_path / "experiment" / "run" / "test.jsonl", [{"other": 1}])
    dataset = load_dataset(settings("m3cot", tmp_path))
    assert [q.id for q in dataset.train + dataset.validation] == ["m3cot/train/1", "m3cot/dev/1"]
    assert essence(read(tmp_path, "m3cot")) == [("Q", ("x", "y"), "B", [RED])]
    with pytest.raises(UserError, match="no split extra, only dev, test, train"):
        read(tmp_path, "m3cot", split="extra")


def test_the_mix_never_falls_back_on_a_test_split(shared_data):
    with pytest.raises(UserError, match="has no split train"):
        load_dataset(settings("scs_mix", shared_data))
    alone = load_dataset(settings("scienceqa", shared_data / "scienceqa"))
    assert "has no split train, so test is read" in alone.notes[0]
