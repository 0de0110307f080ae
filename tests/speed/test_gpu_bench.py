"""The benchmark's decisions. `make bench ARGS=--toy` runs its jobs."""

import pytest

from tests.speed import bench
from tests.speed.gpu import Row, cells
from tests.speed.gpu_job import FULL
from tests.speed.timing import OutOfMemory, Timing, time_job
from tests.speed.trl_search import Settings, search


def timing(seconds, **memory):
    return Timing([{"time/step": seconds, "time/update": seconds / 4}], 1.0, {}, [], **memory)


@pytest.mark.parametrize(
    ("words", "has_gpu", "parts"),
    [
        ([], False, ["short", "mediation", "long", "scale"]),
        ([], True, ["gpu"]),
        (["--cpu"], True, ["short", "mediation", "long", "scale"]),
        (["--toy"], False, ["gpu"]),
        (["--only", "gpu", "--only", "long"], True, ["long", "gpu"]),
    ],
)
def test_a_gpu_is_used_where_there_is_one(monkeypatch, words, has_gpu, parts):
    monkeypatch.setattr(bench, "has_gpu", lambda: has_gpu)
    assert bench.chosen_parts(words)[0] == parts


def test_the_search_goes_past_what_does_not_fit_and_past_what_barely_does():
    def run(settings):
        room = (32 if settings.checkpointing else 8) // (4 if settings.vllm == "awake" else 1)
        if settings.micro_batch > room:
            return None
        sampling = {"off": 20, "sleeps": 4, "awake": 3}[settings.vllm]
        thrashing = 5 * (settings.micro_batch == 8 and not settings.checkpointing)
        return timing(sampling + 16 / settings.micro_batch + 4 * settings.checkpointing + thrashing)

    found = search(run, "float32", (16, 64), ("sleeps", "awake"))
    assert [(settings, best.mean()) for settings, best in found] == [
        (Settings("float32", 4, False, "sleeps"), 8),
        (Settings("float32", 4, False, "off"), 24),
    ]
    assert search(lambda _: None, "float32", (16, 64), ("sleeps", "awake")) == [None, None]


@pytest.mark.parametrize(
    ("last_words", "failure"), [("CUDA out of memory.", OutOfMemory), ("No such key.", SystemExit)]
)
def test_only_a_full_card_counts_as_out_of_memory(last_words, failure):
    with pytest.raises(SystemExit, match=last_words) as caught:
        time_job(("-c", f"exit({last_words!r})"), [])
    assert caught.type is failure


def test_a_row_has_the_rate_and_the_plans_error():
    row = Row("ours", timing(8, gpu_gb=50, card_gb=60), planned_gb=55)
    assert cells(row, FULL)[2:] == ["-", "-", "-", "2.00", "5120", "60.0", "50.0", "55.0", "+10%"]
    failed = cells(Row("ours", None, planned_gb=90), FULL)
    assert failed[1] == "out of memory" and failed[-2] == "90.0"
    assert len(failed) == len(cells(row, FULL))
