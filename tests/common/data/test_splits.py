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
    [("Train", "TRAIN", "Val", "Test"), ("train", "training", "validation", "testing")],
)
def test_a_split_column_may_be_spelled_as_people_do(tmp_path, names):
    file = write(tmp_path / "q.jsonl", rows(*names))
    dataset = load_dataset(settings("file", file))
    assert ids(dataset.train) == ["q0", "q1"]
    assert [question.text for question in dataset.validation] == ["Is it 2?"]
    assert ids(read(file).questions) == ids(read(file, split="Test").questions) == ["q3"]


@pytest.mark.parametrize("names", [("Train", "Valid", "Test"), ("training", "dev", "testing")])
@pytest.mark.parametrize(
    "layout",
    [
        *("{}.jsonl", "{}/rows.jsonl", "{}/algebra/rows.jsonl", "split={}/0.parquet"),
        *("training/{}.jsonl", "dev/v1/{}.jsonl", "{}/train-00000-of-00001.parquet"),
    ],
)
def test_so_may_the_files_of_a_folder(tmp_path, layout, names):
    for name, row in zip(names, rows("", "", ""), strict=True):
        write(tmp_path / layout.format(name), [row])
    dataset = load_dataset(settings("file", tmp_path))
    assert ids(dataset.train) == ["q0"] and ids(dataset.validation) == [f"{names[1]}/q1"]
    assert ids(read(tmp_path).questions) == ["q2"]


def in_a_column(folder, splits):
    return write(folder / "q.jsonl", rows(*splits))


def in_files(folder, splits):
    for split in set(splits):
        write(folder / f"{split}.jsonl", [row for row in rows(*splits) if row["split"] == split])
    return folder


def in_a_folders_only_file(folder, splits):
    write(folder / "data/train-00000-of-00001.parquet", rows(*splits))
    return folder


def test_a_split_column_counts_where_the_path_is_the_files_folder(tmp_path):
    folder = in_a_folders_only_file(tmp_path, ["train", "test"])
    assert ids(load_dataset(settings("file", folder), 0).train) == ["q0"]
    assert ids(read(folder).questions) == ["q1"]
    write(folder / "data/extra.parquet", rows(""))
    assert "cells say test and train" in load_dataset(settings("file", folder), 0).notes[0]


def test_files_of_one_name_in_other_folders_are_not_one_split(tmp_path):
    for folder, row in zip(["train_set", "test_set"], rows("", ""), strict=True):
        write(tmp_path / folder / "data.jsonl", [row])
    with pytest.raises(UserError, match="only test_set, train_set"):
        load_dataset(settings("file", tmp_path))
    assert ids(load_dataset(settings("file", tmp_path, split="train_set"), 0).train) == ["q0"]


@pytest.mark.parametrize(("second", "notes"), [("a.jsonl", 0), ("b.jsonl", 1)])
def test_a_file_that_is_taken_for_a_copy_is_named_unless_it_is_one(tmp_path, second, notes):
    for name in "a.parquet", second:
        write(tmp_path / "train" / name, rows(""))
    dataset = load_dataset(settings("file", tmp_path), 0)
    assert len(dataset.train) == 1 and [second in note for note in dataset.notes] == [True] * notes


@pytest.mark.parametrize("store", [in_a_column, in_files])
@pytest.mark.parametrize("other", ["test", "validation"])
def test_other_rows_are_not_trained_on_for_want_of_a_split_named_train(tmp_path, store, other):
    path = store(tmp_path, ["fit", other])
    with pytest.raises(UserError, match=f"no split train, only fit, {other}"):
        load_dataset(settings("file", path))
    assert ids(load_dataset(settings("file", path, split="fit"), 0).train) == ["q0"]


@pytest.mark.parametrize("store", [in_a_column, in_files])
def test_training_rows_are_not_evaluated_for_want_of_a_split_named_test(tmp_path, store):
    evaluated = read(store(tmp_path / "a", ["train", "dev"]))
    assert ids(evaluated.questions) == ["q1"] and "Reading dev" in evaluated.notes[0]
    with pytest.raises(UserError, match="no split test"):
        read(store(tmp_path / "b", ["train", "extra"]))


def test_a_split_column_of_another_meaning_is_read_whole(tmp_path):
    file = in_a_column(tmp_path, ["easy", "hard"])
    assert ids(load_dataset(settings("file", file), 0).train) == ids(read(file).questions)
    assert len(read(file).questions) == 2


@pytest.mark.parametrize(
    ("store", "splits"),
    [
        (in_a_column, [""] * 100),
        (in_a_column, ["train"] * 100 + ["test"]),
        (in_files, ["train"] * 100 + ["test"]),
    ],
)
def test_the_held_out_rows_can_be_evaluated(tmp_path, store, splits):
    path = store(tmp_path, splits)
    held_out = ids(load_dataset(settings("file", path)).validation)
    assert 3 < len(held_out) < 20
    assert ids(read(path, split="Validation").questions) == held_out


def test_so_can_a_second_file(tmp_path):
    file, second = in_a_column(tmp_path, [""] * 100), write(tmp_path / "v.jsonl", rows(""))
    evaluated = read(file, split="validation", validation_path=str(second))
    assert ids(evaluated.questions) == ["validation/q0"]


@pytest.mark.parametrize("train", ["train", "Train", "training"])
def test_a_plain_file_has_no_test_split_to_choose(tmp_path, train):
    file = in_a_column(tmp_path, [""] * 3)
    assert len(load_dataset(settings("file", file, split=train), 0).train) == 3
    with pytest.raises(UserError, match=r"has no splits\. Leave out dataset\.split=test"):
        read(file, split="test")


def test_where_folders_or_files_could_be_the_splits_neither_is_merged(tmp_path):
    for name in "a/fit", "a/check", "b/fit", "b/check":
        write(tmp_path / f"{name}.jsonl", rows(""))
    with pytest.raises(UserError, match="only a/check, a/fit, b/check, b/fit"):
        load_dataset(settings("file", tmp_path, split="a"))
    assert len(load_dataset(settings("file", tmp_path, split="a/fit"), 0).train) == 1


def test_files_beside_a_known_split_go_by_their_names(tmp_path):
    names = ["a/train", "a/eval", "b/train", "b/eval"]
    for name, row in zip(names, rows(*[""] * 4), strict=True):
        write(tmp_path / f"{name}.json", [row])
    write(tmp_path / "tokenized/data.arrow", b"")
    assert ids(read(tmp_path, split="eval").questions) == ["q1", "q3"]


def test_cells_that_name_no_split_leave_a_files_name_standing(tmp_path):
    write(tmp_path / "test.jsonl", rows("easy", "hard"))
    assert ids(read(tmp_path, split="test").questions) == ["q0", "q1"]
    folder = in_a_folders_only_file(tmp_path / "other", ["train2014", "val2014"])
    assert ids(read(folder, split="val2014").questions) == ["q1"]


@pytest.mark.parametrize("splits", [["", ""], ["train", "train"], ["train", "test"], ["a", "dev"]])
def test_a_second_file_is_evaluated_unless_a_split_is_chosen(tmp_path, splits):
    file, second = in_a_column(tmp_path, splits), write(tmp_path / "v.jsonl", rows(""))
    evaluated = read(file, validation_path=str(second))
    assert (ids(evaluated.questions), evaluated.notes) == (["validation/q0"], [])
    if splits[1]:
        chosen = read(file, validation_path=str(second), split=splits[0])
        assert ids(chosen.questions)[0] == "q0"
        assert "dataset.validation_path is not read" in chosen.notes[-1]


def test_a_setting_that_is_not_read_is_named(tmp_path):
    file, second = in_a_column(tmp_path, [""] * 3), str(write(tmp_path / "v.jsonl", rows("")))
    for changes, limit, words in (
        ({"validation_path": second}, 0, "dataset.validation_path is not read"),
        ({"validation_split": "extra"}, 0, "dataset.validation_split=extra is not read"),
        ({"validation_split": "extra", "validation_path": second}, None, "takes its place"),
        ({"validation_path": str(file)}, None, "validation asks the training rows"),
        ({"image_folder": str(tmp_path)}, None, "dataset.image_folder is not used"),
    ):
        (note,) = load_dataset(settings("file", file, **changes), limit).notes
        assert words in note
    assert "dataset.size counts only" in read(None, "shapes", size=5).notes[0]
    assert read(None, "shapes", size=5, split="train").notes == []


def test_training_rows_in_a_second_file_are_pointed_out(tmp_path):
    file, second = in_a_column(tmp_path, [""]), write(tmp_path / "v.jsonl", rows("train", "val"))
    assert "cells say train and validation" in read(file, validation_path=str(second)).notes[0]
