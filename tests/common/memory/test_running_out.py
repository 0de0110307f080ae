"""Real runs that run out of memory, and go on."""

import json
import weakref

import pytest
import torch
from safetensors.torch import load_file

from common.assembly import training as assembly
from common.errors import UserError
from common.models.policy import Policy
from common.sampling.transformers_engine import TransformersSampler
from common.training.backend import SingleBackend
from common.training.checkpoints import Checkpoints
from common.training.learner import Learner
from common.training.validation import Validator
from tests.common.memory import faults
from tests.common.memory.faults import SETTINGS, failing, run_out
from tests.helpers import read_jsonl, read_summary, run_here, untimed
from tests.processes import FORK, started


@pytest.fixture(scope="module")
def whole(tmp_path_factory, tiny_folder):
    return run_here(tmp_path_factory.mktemp("whole"), *SETTINGS, f"model.name={tiny_folder}")


@pytest.fixture
def train(tmp_path, tiny_folder):
    return lambda *overrides: run_here(tmp_path, *SETTINGS, f"model.name={tiny_folder}", *overrides)


def message_of(train, *overrides):
    with pytest.raises(UserError, match="ran out") as caught:
        train(*overrides)
    return str(caught.value)


def saved_steps(run):
    return sorted(int(path.name[-6:]) for path in run.glob("checkpoints/*"))


def assert_same_run(run, whole, tolerance=0.0):
    ours, theirs = (load_file(folder / "final/model.safetensors") for folder in (run, whole))
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
    for line, expected in zip(untimed(run), untimed(whole), strict=True):
        assert line == pytest.approx(expected, rel=0, abs=tolerance)
    assert read_summary(run) | {"seconds": 0} == read_summary(whole) | {"seconds": 0}


def nth(number):
    return lambda calls, *_: calls == number


@pytest.mark.parametrize(
    ("fault", "phase", "key", "saved"),
    [
        ((SingleBackend, "backward", 3), "an update", "train.micro_batch_tokens (now", 2),
        ((SingleBackend, "backward", 2, nth(2)), "an update", "train.micro_batch_tokens (now", 2),
        ((Validator, "_grade", 3), "validation", "engine.batch_tokens (now", 3),
    ],
    ids=["first_update", "second_update", "validation"],
)
def test_the_finished_steps_are_saved_and_end_on_the_same_bits(
    train, whole, tmp_path, fault, phase, key, saved
):
    with failing(*fault):
        message = message_of(train)
    assert message.startswith(f"GPU memory ran out during {phase} (CUDA out of memory. Tried to")
    assert f"Every finished step is saved, and the run goes on after step {saved}." in message
    assert key in message and "task=plan" in message and f"output_dir={tmp_path}" in message
    assert saved_steps(tmp_path) == [saved]
    assert_same_run(train(), whole)


def test_a_later_update_is_finished_in_smaller_micro_batches(train, whole, tmp_path):
    updates = []

    def is_too_large(calls, policy, trees, decoding):
        return torch.is_grad_enabled() and updates and sum(len(t.branches) for t in trees) > 2

    with (
        failing(Learner, "step", 2, fail=lambda: updates.append(1)),
        failing(Policy, "forward", 2, is_too_large),
    ):
        message = message_of(train)
    assert "finished in micro-batches of" in message and "goes on after step 2." in message
    assert len(updates) == 3 and saved_steps(tmp_path) == [2]
    # Adam makes much of rounding where a gradient is nearly 0. A lost update would be 1e-3.
    assert_same_run(train(), whole, tolerance=1e-4)


@pytest.mark.parametrize(
    "fault",
    [(SingleBackend, "backward", 3, lambda calls, *_: calls > 1), (SingleBackend, "step", 3)],
    ids=["at_any_size", "in_the_optimizer"],
)
def test_a_part_of_a_step_is_never_saved(train, tmp_path, fault):
    with failing(*fault):
        message = message_of(train)
    assert "Steps 1 to 2 could not be saved" in message and "begins again at step 1" in message
    assert saved_steps(tmp_path) == []


def test_the_failed_step_is_released_before_the_save(train, monkeypatch):
    held, events = [], []

    def fail():
        activations = torch.zeros(3)
        held.append(weakref.ref(activations))
        events.clear()
        run_out()

    def save(checkpoints, backend, progress):
        assert held[0]() is None and events == ["sleep"]
        assert all(master.grad is None for master in backend.masters)
        raise MemoryError

    monkeypatch.setattr(TransformersSampler, "sleep", lambda _: events.append("sleep"))
    monkeypatch.setattr(Checkpoints, "save", save)
    with failing(SingleBackend, "backward", 2, fail=fail):
        message = message_of(train)
    assert "Step 1 could not be saved, since saving ran out of memory too." in message


def greedy_reward(completions, trainer_state):
    return torch.empty(1 << 60 if trainer_state.global_step == 1 else len(completions)).zero_()


def test_a_reward_that_asks_the_cpu_for_too_much(train, tmp_path):
    message = message_of(train, f"+reward.custom.greedy={__name__}:greedy_reward")
    assert message.startswith("The host's memory ran out during computing rewards (DefaultCPU")
    assert saved_steps(tmp_path) == [1]


def test_loading_and_the_warm_start(train):
    with failing(assembly, "build_engine", 0):
        message = message_of(train)
    assert "during loading" in message and "model.lora.rank" in message
    with failing(SingleBackend, "backward", 0):
        message = message_of(train, "train.warm_start.steps=1")
    assert "during the warm start" in message and "train.micro_batch_tokens" in message
    assert "model.lora.rank" not in message


def test_sft_finishes_its_step_too(train, tmp_path):
    with failing(SingleBackend, "backward", 1, nth(2)):
        message = message_of(train, "algorithm=sft", "train.batch_size=1")
    assert "goes on after step 1." in message and "rollout.max_new_tokens" not in message
    assert saved_steps(tmp_path) == [1]


def test_an_evaluation_keeps_its_answers(tmp_path, tiny_folder):
    def evaluate():
        settings = "model=tiny", "dataset.limit=5", "rollout.max_new_tokens=4"
        run_here(tmp_path, "task=eval", *settings, f"model.name={tiny_folder}", sizes)

    sizes = "engine.batch_tokens=8"
    with failing(TransformersSampler, "sample", 0, nth(2)):
        message = message_of(evaluate)
    assert "done and saved: 2." in message and "engine.batch_tokens (now 8)" in message
    assert "train." not in message and len(read_jsonl(tmp_path / "predictions.jsonl")) == 2
    sizes = "engine.batch_tokens=4"
    evaluate()
    assert len(read_jsonl(tmp_path / "predictions.jsonl")) == 5


@pytest.fixture(scope="module")
def zero(tmp_path_factory, tiny_folder, deepspeed_installed):
    """The folder of `faults` as a program, and what its last command printed."""
    root = tmp_path_factory.mktemp("zero")
    with started(root, FORK, faults.__file__, tiny_folder) as job:
        assert job.wait(300) == 1 and not job.survivors()
    assert faults.COMMAND_BEGINS in job.output, job.output
    return root, job.output.partition(faults.COMMAND_BEGINS)[2]


def seen_by_both(root):
    first, second = (json.loads((root / f"seen_{rank}.json").read_text()) for rank in (0, 1))
    assert first == second
    return first


def test_two_workers_save_when_one_runs_out_between_their_passes(zero):
    root, _ = zero
    for step, name in enumerate(faults.SHARED_FAULTS, start=1):
        message, checkpoints = seen_by_both(root)[name]
        assert f"goes on after step {step}." in message and "offload_optimizer=true" in message
        assert checkpoints[-1] == f"step_{step:06d}"
    assert_same_run(root / "run", root / "whole")


def test_a_worker_that_is_left_in_a_collective_ends_with_the_others_message(zero):
    message, is_shared = seen_by_both(zero[0])["left_waiting"]
    assert message.startswith("GPU memory ran out") and not is_shared


def test_a_worker_that_runs_out_inside_a_pass_ends_the_job_with_one_message(zero):
    root, output = zero
    assert output.count("ran out") == 1, output
    assert "Traceback" not in output and "then saving" not in output
    assert "Step 3 could not be saved" in output and "goes on after step 2." in output
    assert saved_steps(root / "in_a_pass") == [2]
