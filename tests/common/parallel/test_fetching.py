"""One worker downloads a hub dataset, and the others wait for it."""

import threading
import time
from functools import partial

import datasets
import pytest

from common.assembly import study_start as start
from common.config.load import compose_config
from common.errors import UserError
from common.tasks import train
from tests.common.data.loading import embedded
from tests.common.parallel.threads import on_threads

ROWS = [{"images": [embedded()], "problem": "<image>Find x.", "answer": "2"}]


@pytest.fixture(params=["train", "eval"])
def begin(request, tmp_path, monkeypatch):
    """Takes a task as far as the moment at which it has its questions."""
    config = compose_config(
        [f"task={request.param}", "model=tiny", "dataset=geometry3k", f"output_dir={tmp_path}"]
    )
    task = train.train_in if request.param == "train" else partial(start._study_in, study=None)

    def stop(config):
        raise UserError("loaded")

    for module in train, start:
        monkeypatch.setattr(module, "open_run_folder", stop)

    def work(world):
        threading.current_thread().name = str(world.rank)
        task(world, config=config)

    return work


def test_the_others_ask_only_once_the_first_has_the_files(begin, monkeypatch):
    events = []

    def load_dataset(*_):
        events.append(f"{threading.current_thread().name} asks")
        time.sleep(0.2)
        events.append(f"{threading.current_thread().name} has")
        return {split: datasets.Dataset.from_list(ROWS) for split in ("train", "test")}

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    assert [str(outcome) for outcome in on_threads(3, begin)] == ["loaded"] * 3
    assert events[:2] == ["0 asks", "0 has"] and {"1 has", "2 has"} < set(events)


def test_a_download_that_fails_is_tried_once_and_ends_every_worker(begin, monkeypatch):
    attempts = []

    def load_dataset(name, _):
        attempts.append(name)
        raise ConnectionError("no route")

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    for outcome in on_threads(3, begin):
        assert isinstance(outcome, UserError) and "from the hub: no route" in str(outcome)
    assert len(attempts) == 1
