"""The policy-gradient updates of one rollout."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from common.config.schema import AlgorithmConfig
from common.console import warn
from common.errors import UserError
from common.memory.shortage import OutOfMemory
from common.models.devices import to_device
from common.sampling.rollout import Group
from common.training.advantages import kl_estimate, token_advantages
from common.training.attempt import Attempt
from common.training.backend import Forward
from common.training.batching import Example
from common.training.learner import Learner, Logprobs
from common.training.losses import DIVISORS, MicroBatch
from common.training.objective import Objective
from common.training.schedule import Update

WARNING_GAP = 0.1

Totals = dict[str, tuple[float, int]]
"""Each metric's sum, and its number of tokens."""


class Reinforcer:
    def __init__(
        self,
        learner: Learner,
        reference: Forward | None,
        algorithm: AlgorithmConfig,
        max_gap: float,
    ) -> None:
        self._learner = learner
        self._reference = reference
        self._algorithm = algorithm
        self._objective = Objective(algorithm)
        self._max_gap = max_gap

    def learn(
        self,
        groups: Sequence[Group],
        scores_QG: Tensor,
        updates: Sequence[Update],
        attempt: Attempt | None = None,
    ) -> dict[str, float]:
        attempt, learner, objective = attempt or Attempt(), self._learner, self._objective
        by_group = [[Example(g.prompt, response.ids) for response in g.responses] for g in groups]
        examples = [example for of_group in by_group for example in of_group]
        responses = [response for group in groups for response in group.responses]
        sampled = {e: torch.tensor(r.logprobs) for e, r in zip(examples, responses, strict=True)}

        before, reference, advantages = self._prepare(examples, scores_QG, len(updates))
        old = _logprobs(before)
        entropy = "measured" if objective.entropy == "off" and not old else objective.entropy
        losses, norms, gap = [], [], None
        totals: list[Totals] = []
        skipped_tokens = 0
        for update in updates:
            members = [example for number in update.questions for example in by_group[number]]
            trained = [example for example in members if example in advantages]
            skipped_tokens += sum(len(e.ids) for e in members if e not in advantages)
            losses_of = _UpdateLosses(objective, old, sampled, advantages, reference)
            loss, current = attempt.accumulate(
                learner, trained, losses_of, len(members), self._divisor(members), entropy
            )
            totals += learner.world.together(losses_of.totals)
            if gap is None:
                before = before or current
                gap = self._check_gap(_logprobs(before), sampled)
            losses.append(loss)
            norms.append(attempt.step(learner, update.rate))
        kl = self._kl(_logprobs(before), reference) if reference else []
        return {
            "loss": fmean(losses),
            "grad_norm": fmean(norms),
            "lr": updates[-1].rate,
            "skipped": 1 - len(advantages) / len(examples),
            "sampler/logprob_gap": gap or 0.0,
            **({"kl": torch.cat(kl).mean().item()} if kl else {}),
            "entropy": torch.cat(list(before.values()))[:, 1].mean().item(),
            **objective.metrics_at_rest,
            **_means(totals, skipped_tokens),
        }

    def _prepare(
        self, examples: Sequence[Example], scores_QG: Tensor, updates: int
    ) -> tuple[Logprobs, Logprobs, Logprobs]:
        """The policy's log-probs with their entropy, the reference's, and the advantages.

        The first two are empty unless they are needed, and the last lacks what is skipped.
        """
        learner, policy = self._learner, self._learner.backend.forward
        before, reference = Logprobs(), Logprobs()
        kl = [torch.zeros(len(example.ids)) for example in examples]
        if self._reference is not None:
            if self._algorithm.kl.coef_in("reward"):
                before = learner.measure(policy, examples, "measured")
            reference = learner.measure(self._reference, examples)
            kl = self._kl(_logprobs(before), reference) or kl
        computed = token_advantages(scores_QG.flatten().tolist(), kl, self._algorithm)
        advantages = {
            example: values
            for example, values in zip(examples, computed, strict=True)
            if values.any() or not self._objective.needs_advantage
        }
        # In a single update, the old log-probs are the ones that the update itself computes.
        if not before and (updates > 1 or not advantages):
            # Where nothing is trained on, one response still keeps watch on the sampler.
            before = learner.measure(policy, advantages or examples[:1], "measured")
        return before, reference, advantages

    def _kl(self, policy: Logprobs, reference: Logprobs) -> list[Tensor]:
        kl = self._algorithm.kl
        estimator = kl.estimator if kl.coef_in("reward") else "k3"
        return [kl_estimate(policy[example], reference[example], estimator) for example in policy]

    def _divisor(self, members: Sequence[Example]) -> int | None:
        lengths = [len(example.ids) for example in members]
        return DIVISORS[self._algorithm.average](lengths, self._learner.decoding.max_new_tokens)

    def _check_gap(self, trainer: Logprobs, sampler: Logprobs) -> float:
        gap = torch.cat([trainer[key] - sampler[key] for key in trainer]).abs().mean().item()
        message = f"The sampler's and the trainer's log-probs differ by {gap:.3g} per token"
        if gap > self._max_gap:
            raise UserError(
                f"{message}, above train.max_logprob_gap={self._max_gap}, so the responses do not "
                "come from the model that is being trained. Try model.dtype=float32."
            )
        if gap > WARNING_GAP:
            warn(f"{message}.")
        return gap


@dataclass
class _UpdateLosses:
    """Hands one worker's micro-batches to the objective, and keeps its metrics."""

    objective: Objective
    old: Logprobs
    sampled: Logprobs
    advantages: Logprobs
    reference: Logprobs
    _metrics: dict[str, Logprobs] = field(default_factory=dict)
    """By example, so that a pass that is made again after a shortage of memory counts once."""
    _fault: UserError | None = None

    def __call__(self, batch: Sequence[Example], scored: Tensor) -> Tensor:
        def joined(values: Mapping[Example, Tensor]) -> Tensor:
            return to_device(torch.cat([values[example] for example in batch]), scored.device)

        logprobs, entropy = scored.unbind(1) if scored.dim() == 2 else (scored, None)
        if self._fault:
            return 0 * logprobs
        lengths = [len(example.ids) for example in batch]
        old = joined(self.old) if self.old else logprobs.detach()
        reference = joined(self.reference) if self.reference else None
        sampled, advantages = joined(self.sampled), joined(self.advantages)
        try:
            found = self.objective(
                MicroBatch(lengths, logprobs, old, sampled, advantages, entropy, reference)
            )
        except OutOfMemory:
            raise
        except UserError as fault:
            # ZeRO's other workers are waiting in the backward pass, so they hear of it later.
            self._fault = fault
            return 0 * logprobs
        for name, values in found.metrics.items():
            parts = zip(batch, values.split(lengths), strict=True)
            self._metrics.setdefault(name, {}).update(parts)
        return found.losses_N

    def totals(self) -> Totals:
        """Raises the fault of a user's loss, if there was one."""
        if self._fault:
            raise self._fault
        joined = {name: torch.cat(list(parts.values())) for name, parts in self._metrics.items()}
        return {name: (one.cpu().double().sum().item(), len(one)) for name, one in joined.items()}


def _means(totals: Sequence[Totals], skipped_tokens: int) -> dict[str, float]:
    """A token that was skipped counts as 0, since a loss would have done nothing to it."""
    sums, tokens = defaultdict[str, float](float), defaultdict[str, int](int)
    for name, (total, count) in (item for part in totals for item in part.items()):
        sums[name] += total
        tokens[name] += count
    return {name: sums[name] / (tokens[name] + skipped_tokens) for name in sums}


def _logprobs(with_entropy: Logprobs) -> Logprobs:
    return {example: values[:, 0].contiguous() for example, values in with_entropy.items()}
