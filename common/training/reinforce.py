"""The policy-gradient updates of one rollout."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import torch
from torch import Tensor

from common.config.schema import AlgorithmConfig
from common.console import warn
from common.errors import UserError
from common.models.devices import to_device
from common.sampling.rollout import Group
from common.training.advantages import kl_estimate, token_advantages
from common.training.attempt import Attempt
from common.training.backend import Forward
from common.training.batching import Example
from common.training.learner import Learner, Logprobs
from common.training.losses import policy_loss
from common.training.schedule import Update

WARNING_GAP = 0.1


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
        self._max_gap = max_gap

    def learn(
        self,
        groups: Sequence[Group],
        scores_QG: Tensor,
        updates: Sequence[Update],
        attempt: Attempt | None = None,
    ) -> dict[str, float]:
        attempt = attempt or Attempt()
        learner, policy = self._learner, self._learner.backend.forward
        by_group = [[Example(g.prompt, response.ids) for response in g.responses] for g in groups]
        examples = [example for of_group in by_group for example in of_group]
        responses = [response for group in groups for response in group.responses]
        sampled = {e: torch.tensor(r.logprobs) for e, r in zip(examples, responses, strict=True)}

        old, kl = self._measure_kl(examples)
        computed = token_advantages(scores_QG.flatten().tolist(), kl, self._algorithm)
        advantages = {e: a for e, a in zip(examples, computed, strict=True) if a.any()}
        # In a single update, the old log-probs are the ones that the update itself computes.
        if not old and (len(updates) > 1 or not advantages):
            # Where nothing is trained on, one response still keeps watch on the sampler.
            old = learner.measure(policy, advantages or examples[:1])

        def token_losses(batch: Sequence[Example], logprobs: Tensor) -> Tensor:
            def of_batch(values: Mapping[Example, Tensor]) -> Tensor:
                return to_device(torch.cat([values[example] for example in batch]), logprobs.device)

            before = of_batch(old) if old else logprobs.detach()
            clip = self._algorithm.clip
            return policy_loss(logprobs, before, of_batch(sampled), of_batch(advantages), clip)

        losses, norms, gap = [], [], None
        for update in updates:
            members = [example for number in update.questions for example in by_group[number]]
            trained = [example for example in members if example in advantages]
            loss, current = attempt.accumulate(learner, trained, token_losses, len(members))
            if gap is None:
                gap = self._check_gap(old or current, sampled)
            losses.append(loss)
            norms.append(attempt.step(learner, update.rate))
        return {
            "loss": fmean(losses),
            "grad_norm": fmean(norms),
            "lr": updates[-1].rate,
            "skipped": 1 - len(advantages) / len(examples),
            "sampler/logprob_gap": gap or 0.0,
            **({"kl": torch.cat(kl).mean().item()} if self._reference is not None else {}),
        }

    def _measure_kl(self, examples: Sequence[Example]) -> tuple[Logprobs, list[Tensor]]:
        """The policy's log-probs, if they had to be measured, and the KL of each token."""
        if self._reference is None:
            return {}, [torch.zeros(len(example.ids)) for example in examples]
        old = self._learner.measure(self._learner.backend.forward, examples)
        reference = self._learner.measure(self._reference, examples)
        estimator = self._algorithm.kl.estimator
        return old, [
            kl_estimate(old[example], reference[example], estimator) for example in examples
        ]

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
