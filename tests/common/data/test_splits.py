"""No row of a user's file is both trained on and evaluated on by accident."""

import pytest

from common.data.datasets import load_dataset
from common.errors import UserError
from tests.common.data.loading import read, settings, write


def rows(*splits):
    return [
        {"id": f"q{n}", "question": f"Is it {n}?", "options": ["yes", "no"], "answer": "A"}
        | ({"split": split} if split else {})
        for n, split in enumerate(splits)
    ]


def ids(questions):
    return [question.id for question in questions]


@pytest.mark.parametrize(
    "names",
    [("Train", "TRAIN", "Val", "Test"), ("training", "training", "validation", "testing")],
)
def test_a_split_column_may_be_spelled_as_people_do(tmp_path, names):
    file = write(tmp_path / "q.jsonl", rows(*names))
    dataset = load_dataset(settings("file", file))
    assert ids(dataset.train) == ["q0", "q1"]
    assert [question.text for question in dataset.validation] == ["Is it 2?"]
    assert ids(read(file).questions) == ids(read(file, split="Test").questions) == ["q3"]


@pytest.mark.parametrize("layout", ["{}.jsonl", "{}/rows.jsonl"])
def test_so_may_the_files_of_a_folder(tmp_path, layout):
    for name, row in zip(("Train", "Valid", "Test"), rows("", "", ""), strict=True):
        write(tmp_path / layout.format(name), [row])
    dataset = load_dataset(settings("file", tmp_path))
    assert ids(dataset.train) == ["q0"] and ids(dataset.validation) == ["Valid/q1"]
    assert ids(read(tmp_path).questions) == ["q2"]


def test_test_rows_are_not_trained_on_for_want_of_a_split_named_train(tmp_path):
    file = write(tmp_path / "q.jsonl", rows("fit", "test"))
    with pytest.raises(UserError, match="no split train, only fit, test"):
        load_dataset(settings("file", file))
    assert ids(load_dataset(settings("file", file, split="fit"), 0).train) == ["q0"]


def test_the_held_out_rows_of_a_plain_file_can_be_evaluated(tmp_path):
    file = write(tmp_path / "q.jsonl", rows(*[""] * 100))
    held_out = ids(load_dataset(settings("file", file)).validation)
    assert 3 < len(held_out) < 20 and len(read(file).questions) == 100
    assert ids(read(file, split="validation").questions) == held_out
    with pytest.raises(UserError, match=r"has no splits\. Leave out dataset\.split=test"):
        read(file, split="test")
