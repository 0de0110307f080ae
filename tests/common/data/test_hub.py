"""Parquet files of the hub's schemas, read through `datasets` and as a download."""

from collections import Counter
from dataclasses import replace

import datasets
import pytest

from common.data.benchmarks import BENCHMARKS
from common.data.datasets import load_dataset, load_evaluation
from common.errors import UserError
from tests.common.data.loading import BLUE, RED, embedded, essence, read, settings, write

THREE = ("train", "validation", "test")
VERSE = {
    "problem_index": "1",
    "answer": "(B)",
    "question_type": "multi-choice",
    "image": embedded(),
}
MMMU = {"image_1": embedded(), "image_2": None, "explanation": "?", "img_type": "['Tables']"}
# For each benchmark: its splits, its rows, and the questions that they hold.
HUB = {
    "geometry3k": (
        THREE,
        [{"images": [embedded()], "problem": "<image>Find x.", "answer": "2 \\sqrt { 3 }"}],
        [("Find x.", (), "2 \\sqrt { 3 }", [RED])],
    ),
    "m3cot": (
        THREE,
        [
            {"id": "a-1", "image_id": "1", "context": "See.", "question": "Q", "rationale": "So."}
            | {"choices": ["Figure B", "Figure A"], "answer": "A", "image": embedded()}
        ],
        [("See.\nQ", ("Figure B", "Figure A"), "A", [RED])],
    ),
    "scienceqa": (
        THREE,
        [
            {"image": image, "question": "Q", "choices": ["1", "0"], "answer": n, "hint": hint}
            | {"lecture": "In general.", "solution": "So."}
            for n, (image, hint) in enumerate([(embedded(), "See."), (None, "")])
        ],
        [("See.\nQ", ("1", "0"), "A", [RED]), ("Q", ("1", "0"), "B", [])],
    ),
    "mmmu": (
        ("dev", "validation", "test"),
        [
            MMMU
            | {"id": "1", "question": "Q? <image 1>", "options": "['$6', \"it's\"]", "answer": "B"},
            MMMU
            | {"id": "2", "question": "Q", "options": "['<image 1>', '<image 2>']", "answer": "A"}
            | {"image_2": embedded(BLUE)},
            MMMU | {"id": "3", "question": "Q", "options": "[]", "answer": "['24/7', '3.429']"},
        ],
        [
            ("Q?", ("$6", "it's"), "B", [RED]),
            ("Q", ("<image 1>", "<image 2>"), "A", [RED, BLUE]),
            ("Q", (), "24/7", [RED]),
        ],
    ),
    "wemath": (
        ("testmini",),
        [
            {"ID": "2steps_1", "split": "testmini", "question": "Q", "option": "A. 3, 4;B. 4, 3"}
            | {"answer": "B", "image_path": embedded(), "question number": 1}
        ],
        [("Q", ("3, 4", "4, 3"), "B", [RED])],
    ),
    "mathverse": (
        ("testmini",),
        [
            VERSE | {"sample_index": "1", "question": "Q\nChoices:\nA:40°\nB:60°\nC:80°"},
            VERSE | {"sample_index": "5", "question": ""},
        ],
        [
            ("Q", ("40°", "60°", "80°"), "B", [RED]),
            ("Answer the question in the image.", ("A", "B", "C"), "B", [RED]),
        ],
    ),
    "mathvision": (
        ("test", "testmini"),
        [
            {"id": str(n), "question": "Q\n<image1>\n<image2>", "options": options, "answer": gold}
            | {"solution": None, "image": "images/1.jpg", "decoded_image": embedded()}
            for n, (options, gold) in enumerate([(list("ABDFG"), "E"), ([], "C")])
        ],
        [("Q", tuple("ABDFG"), "E", [RED]), ("Q", (), "C", [RED])],
    ),
}


def write_repository(folder, name):
    splits, rows, _ = HUB[name]
    table = datasets.Dataset.from_list(rows)
    for column, cell in (rows[0] | rows[-1] | {k: v for k, v in rows[0].items() if v}).items():
        if isinstance(cell, dict) or column == "image_2":
            table = table.cast_column(column, datasets.Image())
        elif column == "images":
            table = table.cast_column(column, datasets.List(datasets.Image()))
    configs = {"mmmu": ("Art", "Math"), "mathverse": ("testmini",)}.get(name, ("default",))
    card = "---\nconfigs:\n"
    for config in configs:
        card += f"- config_name: {config}\n  data_files:\n"
        for split in splits:
            table.to_parquet(write(folder / config / f"{split}-00000-of-00001.parquet", b""))
            card += f"  - split: {split}\n    path: {config}/{split}-*\n"
    write(folder / "README.md", card + "---\n")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """`datasets` takes a folder that is laid out as a repository in place of its id."""
    root = tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", root / "cache")
        for name in HUB:
            write_repository(root / name, name)
            subjects = {"hub_configs": ("Art", "Math")} if name == "mmmu" else {}
            local = replace(BENCHMARKS[name], hub_id=str(root / name), **subjects)
            patch.setitem(BENCHMARKS, name, local)
        yield root


@pytest.mark.parametrize("name", HUB)
@pytest.mark.parametrize("downloaded", [False, True])
def test_each_schema(hub, name, downloaded):
    dataset = read(hub / name if downloaded else None, name, open_questions=True)
    assert essence(dataset) == HUB[name][2] * (2 if name == "mmmu" else 1)
    assert all(q.id.startswith(f"{name}/{BENCHMARKS[name].test_split}/") for q in dataset.questions)
    assert "bytes" not in repr([question.columns for question in dataset.questions])


def test_benchmarks_are_the_six_test_sets_with_a_limit_each(hub):
    dataset = load_evaluation(settings("benchmarks", limit=1))
    assert [question.id for question in dataset.questions] == [
        *("m3cot/test/a-1", "mmmu/validation/1", "scienceqa/test/1"),
        *("wemath/testmini/1", "mathverse/testmini/1", "mathvision/test/0"),
    ]


def test_the_mix_takes_rows_with_images_and_says_what_the_hub_lacks(hub):
    dataset = load_dataset(settings("scs_mix"))
    for side, split in (dataset.train, "train"), (dataset.validation, "validation"):
        found = Counter(question.id.rpartition("/")[0] for question in side)
        assert found == {f"{name}/{split}": 1 for name in ("m3cot", "scienceqa", "geometry3k")}
    assert [question.rationale for question in dataset.train] == ["So.", "So.", None]
    assert [(row.source, row.is_bad) for row in dataset.skipped] == [("scienceqa", False)] * 2
    assert "local copy of the original" in dataset.notes[0]
    assert len(load_dataset(settings("scs_mix"), validation_limit=2).validation) == 2


def test_each_part_of_the_mix_has_its_own_path(hub, shared_data):
    paths = {"m3cot": str(hub / "m3cot"), "geometry3k": str(shared_data / "geometry3k")}
    dataset = load_dataset(settings("scs_mix", paths=paths | {"scienceqa": None}))
    sources = Counter(question.source for question in dataset.train)
    assert sources == {"m3cot": 1, "scienceqa": 1, "geometry3k": 522} and not dataset.notes


def test_a_hub_that_fails_is_named_with_the_way_out(hub, monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "mmmu", replace(BENCHMARKS["mmmu"], hub_configs=("Gone",)))
    with pytest.raises(UserError, match=r"(?s)cannot be loaded from the hub.*dataset\.paths\.mmmu"):
        load_evaluation(settings("benchmarks"))
