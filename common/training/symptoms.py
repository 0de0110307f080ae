"""Signs that a run is learning less than its user thinks."""

from collections import Counter
from collections.abc import Iterator

from common.training.advantages import MAX_SCORE
from common.training.steps import StepResult

MANY_STEPS = 10


class Symptoms:
    """A run of fewer than `MANY_STEPS` steps is judged at its last."""

    def __init__(self, steps: int) -> None:
        self._many = min(MANY_STEPS, steps)
        self._in_a_row = Counter[str]()
        self._has_clipped = False

    def after(self, step: int, result: StepResult) -> Iterator[str]:
        if result.metrics.get("response/cut_off") == 1:
            yield f"In step {step}, every response was cut off. Raise rollout.max_new_tokens."
        if result.clipped and not self._has_clipped:
            self._has_clipped = True
            yield (
                f"In step {step}, {result.clipped:.0%} of the scores were clipped to "
                f"±{MAX_SCORE:g}, and rewards beyond that all count the same. Scale the "
                "reward.alpha weights down, or use algorithm=grpo, which standardizes them."
            )
        self._in_a_row = Counter({sign: self._in_a_row[sign] + 1 for sign in _signs(result)})
        for sign, steps in self._in_a_row.items():
            if steps == self._many:
                span = f"steps {step - steps + 1} to {step}" if steps > 1 else f"step {step}"
                yield f"In {span}, {sign}"


def _signs(result: StepResult) -> Iterator[str]:
    rollouts = result.rollouts
    if not rollouts:
        return
    # With a KL, a run that the reward tells nothing still has a gradient.
    are_equal = len(rollouts) > 1 and len({line["score"] for line in rollouts}) == 1
    if result.metrics.get("sampling/filled", 1) < 1:
        yield (
            "dynamic sampling found too few groups that vary to fill a step, and learned from "
            "those alone. The questions may be too easy or too hard: see sampling/varied, or "
            "raise algorithm.dynamic_sampling.max_rounds."
        )
    if result.metrics.get("sampling/filled") != 0 and (
        are_equal or result.metrics["grad_norm"] == 0
    ):
        yield (
            "the reward gave no gradient, since the responses that are compared all scored the "
            "same. Read some in rollouts/: the questions may be too easy or too hard, or the "
            "answers unreadable."
        )
    terms = rollouts[0]["terms"]
    for name in terms if isinstance(terms, dict) else ():
        if f"reward/{name}" not in result.metrics:
            yield f"the term {name} applied to no response, so its weight did nothing."
