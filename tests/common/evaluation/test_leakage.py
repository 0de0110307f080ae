"""An evaluation says when the model's own run had its questions for training."""

import pytest

from common.config.load import compose_config, config_to_yaml
from common.evaluation.leakage import find_leaks
from tests.common.data.loading import read, settings, write

ROWS = [{"question": f"Is it {n}?", "options": ["yes", "no"], "answer": "A"} for n in range(60)]


@pytest.fixture
def file(tmp_path):
    return write(tmp_path / "data" / "q.jsonl", ROWS)


def model_of(run, file, *overrides, name="final"):
    config = compose_config(["model=tiny", "dataset=file", f"dataset.path={file}", *overrides])
    write(run / "config.yaml", config_to_yaml(config))
    (run / name).mkdir(parents=True)
    return str(run / name)


def leaks(model, file, **changes):
    questions = read(file, **changes).questions
    return list(find_leaks(questions, settings("file", file, **changes), model))


@pytest.mark.parametrize("name", ["final", "checkpoints/step_000001"])
def test_a_whole_file_leaks_and_its_held_out_rows_do_not(tmp_path, file, name):
    model = model_of(tmp_path / "run", file, name=name)
    trained = 60 - len(read(file, split="validation").questions)
    assert leaks(model, file)[0].startswith(f"{trained} of these 60 questions")
    assert leaks(model, file, split="validation") == []


def test_a_run_that_held_nothing_out_has_seen_the_validation_rows(tmp_path, file):
    model = model_of(tmp_path / "run", file, "train.eval_every=0")
    count = len(read(file, split="validation").questions)
    assert leaks(model, file, split="validation")[0].startswith(f"{count} of these {count} ")


def test_a_row_is_found_in_another_file_and_after_a_move(tmp_path, file):
    model = model_of(tmp_path / "run", file, "train.eval_every=0")
    other = write(tmp_path / "test.jsonl", [ROWS[0] | {"question": "New?"}, ROWS[5]])
    assert leaks(model, other)[0].startswith(f"1 of these 2 questions, such as {other}, line 2")
    moved = file.parent.rename(tmp_path / "moved") / file.name
    assert leaks(model, moved)[0].startswith("60 of these 60 ")
    assert "could not be checked" in leaks(model, other)[0]


def test_a_model_of_no_run_has_no_leaks(tmp_path, file):
    assert leaks("tiny", file) == leaks(str(tmp_path), file) == []
