"""From rewards to an advantage for each token. The algorithms are settings of these functions.

Axes: Q questions, G responses to a question, T tokens of a response.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

import torch
from torch import Tensor

from common.config.schema import AlgorithmConfig, Baseline, KLEstimator

MAX_SCORE = 10.0
MAX_K3_LOG_RATIO = 10.0
# TRL's, so that GDPO's scores are the same here and there.
GDPO_EPSILON = 1e-4


@dataclass(frozen=True)
class Rewards:
    total_QG: Tensor
    terms_QG: Mapping[str, Tensor]
    """Before their weights, and NaN where a term does not apply."""
    alphas: Mapping[str, float]


def sequence_scores(rewards_QG: Tensor, baseline: Baseline, limit: float = MAX_SCORE) -> Tensor:
    scores_QG = rewards_QG.double()
    if baseline != "none":
        scores_QG = _centre(scores_QG)
    if baseline == "leave_one_out":
        samples = rewards_QG.size(1)
        scores_QG = scores_QG * samples / (samples - 1)
    elif baseline == "standardize":
        scores_QG = scores_QG / (scores_QG.std(1, keepdim=True) + 1e-6)
    return scores_QG.clamp(-limit, limit)


def standardize_terms(rewards: Rewards) -> Tensor:
    """GDPO: the spread of a term in its group has no say in how much it counts."""
    summed_QG = torch.zeros_like(rewards.total_QG)
    is_judged_QG = torch.zeros_like(summed_QG, dtype=torch.bool)
    for name, values_QG in rewards.terms_QG.items():
        applies_QG = ~values_QG.isnan()
        # As in `_centre`, so that equal values become exactly 0.
        shifted_QG = values_QG - values_QG.nan_to_num(-math.inf).amax(1, keepdim=True)
        centred_QG = (shifted_QG - shifted_QG.nanmean(1, keepdim=True)).nan_to_num()
        summed_QG += rewards.alphas[name] * _scale(centred_QG, applies_QG)
        is_judged_QG |= applies_QG
    # Each group's mean is 0, so whitening has nothing to subtract.
    return _scale(summed_QG.flatten(), is_judged_QG.flatten()).view_as(summed_QG)


def _scale(centred: Tensor, counts: Tensor) -> Tensor:
    """Over the spread along the last axis. Values that do not count must be 0."""
    freedom = (counts.sum(-1, keepdim=True) - 1).clamp_min(1)
    return centred / ((centred.square().sum(-1, keepdim=True) / freedom).sqrt() + GDPO_EPSILON)


def _of_total(baseline: Baseline, rewards: Rewards) -> Tensor:
    return sequence_scores(rewards.total_QG, baseline, math.inf)


BASELINES: dict[str, Callable[[Rewards], Tensor]] = {
    **{name: partial(_of_total, name) for name in get_args(Baseline)},
    "standardize_terms": standardize_terms,
}
"""Each gives scores [Q, G] that are yet to be held to `MAX_SCORE`."""


def kl_estimate(policy_T: Tensor, reference_T: Tensor, estimator: KLEstimator) -> Tensor:
    log_ratio_T = policy_T - reference_T
    if estimator == "k1":
        return log_ratio_T
    # Clamping the result instead would come after the overflow, and leave a NaN gradient.
    log_ratio_T = log_ratio_T.clamp(-MAX_K3_LOG_RATIO, MAX_K3_LOG_RATIO)
    return (-log_ratio_T).expm1() + log_ratio_T


def token_advantages(
    scores: Sequence[float], kl: Sequence[Tensor], algorithm: AlgorithmConfig
) -> list[Tensor]:
    """Each response's score lies on its last token, and each token pays for the KL from it on."""
    to_go = [
        score - algorithm.kl.coef_in("reward") * kl_T.double().flip(0).cumsum(0).flip(0)
        for score, kl_T in zip(scores, kl, strict=True)
    ]
    flat = torch.cat(to_go)
    if algorithm.whiten:
        # A lone response, as at an epoch's end, has only its KL's noise left to scale up.
        flat = _centre(flat) if len(to_go) > 1 else torch.zeros_like(flat)
        flat = flat * flat.square().mean().clamp_min(1e-8).rsqrt()
    return list(flat.float().split([len(kl_T) for kl_T in kl]))


def _centre(values: Tensor) -> Tensor:
    # The mean of equal floats can differ from them in the last bit. After this shift they are
    # exactly 0, which is what lets the learner skip them.
    shifted = values - values[..., :1]
    return shifted - shifted.mean(-1, keepdim=True)
