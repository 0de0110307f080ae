"""Images that are loaded ahead."""

import threading
from dataclasses import replace

import pytest

from common.data import shapes
from common.data.prefetch import THREADS
from common.models.codec import UnusableQuestion
from common.training.steps import RLStep, SupervisedStep
from tests.helpers import QUICK, noise_image, question, run_here

PATIENCE = 60


class Source:
    def __init__(self, seed, gate=None):
        self.seed, self.gate, self.threads, self.called = seed, gate, [], threading.Event()

    def __call__(self):
        self.threads.append(threading.current_thread())
        self.called.set()
        assert self.gate is None or self.gate.wait(PATIENCE)
        return noise_image(300, 200, self.seed)


def asking(*sources):
    return [replace(question(), images=(source,)) for source in sources]


def test_the_next_batch_alone_is_loaded_ahead_once_and_to_the_same_bits(tiny):
    sources = [Source(seed) for seed in range(3)]
    with tiny.codec.reading_ahead(map(asking, sources)) as batches:
        batches = iter(batches)
        next(batches)
        assert sources[1].called.wait(PATIENCE) and not sources[2].called.is_set()
        (asked,) = next(batches)
        ahead = tiny.codec.prompt(asked)
        assert len(sources[1].threads) == 1 and threading.main_thread() not in sources[1].threads
        assert len(list(batches)) == 1
    plain = tiny.codec.prompt(asked)
    assert ahead.ids == plain.ids and ahead.images == plain.images


def test_an_error_is_raised_by_its_own_question(tiny):
    tried = threading.Event()

    def broken():
        tried.set()
        raise OSError("it is cut off")

    with tiny.codec.reading_ahead([asking(Source(0)), asking(broken)]) as batches:
        batches = iter(batches)
        (sound,) = next(batches)
        assert tried.wait(PATIENCE) and tiny.codec.prompt(sound).images
        with pytest.raises(UnusableQuestion, match="image 1 cannot be read: it is cut off"):
            tiny.codec.prompt(next(batches)[0])


def test_a_stop_waits_for_no_image_and_drops_the_rest(tiny):
    gate = threading.Event()
    sources = [Source(seed, gate) for seed in range(THREADS + 1)]
    with tiny.codec.reading_ahead([asking(*sources)]) as batches:
        next(iter(batches))
        assert all(source.called.wait(PATIENCE) for source in sources[:-1])
    threads = [source.threads[0] for source in sources[:-1]]
    assert all(thread.is_alive() and thread.daemon for thread in threads)
    gate.set()
    for thread in threads:
        thread.join(PATIENCE)
    assert not sources[-1].called.is_set()


@pytest.mark.parametrize(("algorithm", "kind"), [("rloo", RLStep), ("sft", SupervisedStep)])
def test_training_loads_the_next_steps_images_during_this_one(
    tmp_path, tiny_folder, monkeypatch, algorithm, kind
):
    drawn, real_draw, real_step = threading.Semaphore(0), shapes.draw_scene, kind.__call__

    def draw(scene):
        if threading.current_thread() is not threading.main_thread():
            drawn.release()
        return real_draw(scene)

    def first_step(*arguments):
        assert all(drawn.acquire(timeout=PATIENCE) for _ in range(2 * 3))
        real_step(*arguments)
        raise ConnectionAbortedError

    monkeypatch.setattr(shapes, "draw_scene", draw)
    monkeypatch.setattr(kind, "__call__", first_step)
    settings = "dataset.limit=6", "train.eval_every=0", "rollout.max_new_tokens=2"
    with pytest.raises(ConnectionAbortedError):
        run_here(tmp_path, *QUICK, *settings, f"model.name={tiny_folder}", f"algorithm={algorithm}")
