"""What a run does for its finished steps once a step has failed."""

from contextlib import suppress

from common.memory.usage import abandon_vllm, free_unused
from common.sampling.sampler import Engine
from common.training.backend import Backend


def release_memory(engine: Engine, backend: Backend) -> None:
    # An engine that has failed may fail again, and the checkpoint may fit all the same.
    for release in engine.sleep, abandon_vllm:
        with suppress(Exception):
            release()
    # ZeRO is saved only between its passes, when it has no partial gradient.
    if not backend.policy.in_lockstep:
        backend.optimizer.zero_grad()
    free_unused()


def describe_fate(finished: int, saved: int, hindrance: str) -> str:
    goes_on = f"goes on after step {saved}" if saved else "begins again at step 1"
    if finished == saved:
        return f"Every finished step is saved, and the run {goes_on}." if saved else ""
    lost = f"Step {finished}" if finished == saved + 1 else f"Steps {saved + 1} to {finished}"
    return (
        f"{lost} could not be saved, since {hindrance}. The run {goes_on}. "
        "With train.save_every=1, no finished step is lost."
    )
