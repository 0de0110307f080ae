"""A step's updates, seen through to the end where memory runs out between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from common.memory.shortage import OutOfMemory, drop_frames, memory_for
from common.memory.usage import free_unused
from common.models.prompt import Entropy
from common.training.batching import Example, count_tokens
from common.training.learner import Learner, Logprobs, TokenLosses

_MID_STEP = "is_mid_step"


def is_mid_step(error: BaseException) -> bool:
    """Whether it came when the weights held a part of an unfinished step."""
    return bool(vars(error).get(_MID_STEP))


class Attempt:
    """Until a step's first update, the step before can be saved. After it, only this one can."""

    def __init__(self) -> None:
        self.survived: OutOfMemory | None = None
        self._has_updated = False

    @contextmanager
    def watched(self) -> Iterator[None]:
        try:
            with memory_for("an update"):
                yield
        except Exception as error:
            vars(error)[_MID_STEP] = self._has_updated
            raise

    def accumulate(
        self,
        learner: Learner,
        examples: Sequence[Example],
        losses: TokenLosses,
        sequences: int,
        divisor: int | None = None,
        entropy: Entropy = "off",
    ) -> tuple[float, Logprobs]:
        accumulate = partial(learner.accumulate, examples, losses, sequences, divisor, entropy)
        # ZeRO's other workers wait inside the pass, so it cannot begin again.
        if not self._has_updated or learner.backend.policy.in_lockstep:
            return accumulate()
        while True:
            try:
                with memory_for("an update"):
                    return accumulate()
            except OutOfMemory as shortage:
                drop_frames(shortage)
                # First at the same size, which keeps the bits, since emptied caches may be enough.
                if self.survived and not _halve_micro_batches(learner, examples):
                    raise
                self.survived = self.survived or shortage
                self.survived.outcome = (
                    f"The step was finished in micro-batches of {learner.micro_batch_tokens} "
                    "tokens."
                )
            learner.backend.optimizer.zero_grad()
            free_unused()

    def step(self, learner: Learner, rate: float) -> float:
        # Before the call, since an optimizer that fails may have changed some of the weights.
        self._has_updated = True
        return learner.step(rate)


def _halve_micro_batches(learner: Learner, examples: Sequence[Example]) -> bool:
    """False where every example has a pass to itself already."""
    shared = learner.backend.policy.shares_prompts
    budget = min(learner.micro_batch_tokens, count_tokens(examples, shared))
    if all(count_tokens([example]) >= budget for example in examples):
        return False
    learner.micro_batch_tokens = budget // 2
    return True
