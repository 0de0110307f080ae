import json

import pytest

from common.config.load import compose_config
from common.data.datasets import load_dataset
from common.errors import UserError

ROW = {"problem_text": "Find x.", "choices": ["1.50", "007", "None", "4"], "answer": "B"}


def write_problems(root, split, rows):
    for number, row in enumerate(rows):
        (folder := root / split / str(number)).mkdir(parents=True)
        data = row if isinstance(row, bytes) else json.dumps(row).encode()
        (folder / "data.json").write_bytes(data)


def load(root, *overrides):
    config = compose_config(["dataset=geometry3k", f"dataset.path={root}", *overrides])
    return load_dataset(config.dataset)


def test_the_real_sample_loads_whole(shared_data):
    dataset = load(shared_data / "geometry3k")
    assert (len(dataset.train), len(dataset.validation), dataset.skipped) == (522, 21, [])
    for asked in dataset.train:
        row = json.loads(asked.images[0].with_name("data.json").read_bytes())
        assert (list(asked.options), asked.gold) == (row["choices"], row["answer"])


def test_files_as_editors_save_them_and_bad_rows(tmp_path):
    windows = json.dumps(ROW, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    good = [ROW, windows, ROW | {"answer": "(b)"}, ROW | {"answer": "007"}]
    bad = [b"{", ROW | {"answer": "E"}, ROW | {"answer": 1}, ROW | {"choices": "AB"}, []]
    write_problems(tmp_path, "train", good + bad)
    write_problems(tmp_path, "val", [ROW])
    (tmp_path / "train" / ".DS_Store").touch()
    dataset = load(tmp_path)
    assert [(q.text, q.options, q.gold) for q in dataset.train] == [
        ("Find x.", ("1.50", "007", "None", "4"), "B")
    ] * 4
    reasons = ["line 1", "A to D", "count from 0 or from 1", "list of texts", "JSON object"]
    for number, (row, reason) in enumerate(zip(dataset.skipped, reasons, strict=True), start=4):
        assert f"{number}/data.json" in row.place and reason in row.reason


@pytest.mark.parametrize("split", ["null", "train", "validation"])
def test_validation_is_held_out_where_it_has_no_split_of_its_own(tmp_path, split):
    write_problems(tmp_path, "train", [ROW] * 100)
    dataset = load(tmp_path, f"dataset.validation_split={split}")
    assert 3 < len(dataset.validation) < 20
    assert len({asked.id for asked in dataset.train + dataset.validation}) == 100
    assert len(dataset.train) + len(dataset.validation) == 100


def test_a_wrong_folder_or_split_is_named(tmp_path):
    write_problems(tmp_path, "train", [ROW])
    with pytest.raises(UserError, match="no split val, only train"):
        load(tmp_path, "dataset.validation_split=val")
    with pytest.raises(UserError, match="the folder that holds train/"):
        load(tmp_path / "train")
