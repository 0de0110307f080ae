"""All that an update minimises: a loss, the sampler's correction, a KL and an entropy bonus."""

from collections.abc import Callable
from functools import partial

from common.config.schema import AlgorithmConfig
from common.models.prompt import Entropy
from common.training.advantages import kl_estimate
from common.training.custom import CustomLoss
from common.training.losses import (
    CLIP_FRACTION,
    LOSSES,
    Clip,
    Losses,
    MicroBatch,
    importance_weight,
    ratio_of,
)


class Objective:
    def __init__(self, algorithm: AlgorithmConfig) -> None:
        self._kl, self._entropy_coef = algorithm.kl, algorithm.entropy_coef
        self._loss: Callable[[MicroBatch], Losses]
        own = None if algorithm.loss in LOSSES else CustomLoss(algorithm.loss)
        clip = Clip(1 - algorithm.clip, 1 + (algorithm.clip_high or algorithm.clip))
        self._loss = own or partial(LOSSES[algorithm.loss], clip=clip)
        named = own.arguments if own else ()
        self.needs_reference = self._kl.coef > 0 or "reference_logprobs" in named
        self.entropy: Entropy = "trained" if self._entropy_coef or "entropy" in named else "off"
        self.needs_advantage = not (own or self._entropy_coef or self._kl.coef_in("loss"))
        """A sequence whose advantage is 0 has no gradient, and may be skipped."""
        self.metrics_at_rest = {} if own else {CLIP_FRACTION: 0.0}
        """Those of a step in which every sequence is skipped."""

    def __call__(self, batch: MicroBatch) -> Losses:
        found = self._loss(batch)
        losses_N = importance_weight(batch.old_N, batch.sampler_N) * found.losses_N
        if coef := self._kl.coef_in("loss"):
            assert batch.reference_N is not None
            kl_N = kl_estimate(batch.logprobs_N, batch.reference_N, "k3")
            if self._kl.times_ratio:
                kl_N = kl_N * ratio_of(batch.logprobs_N - batch.old_N)
            losses_N = losses_N + coef * kl_N
        if self._entropy_coef:
            assert batch.entropy_N is not None
            losses_N = losses_N - self._entropy_coef * batch.entropy_N
        return Losses(losses_N, found.metrics)
