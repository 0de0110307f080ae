"""From rewards to an advantage for each token. The four algorithms are settings of these functions.

Axes: Q questions, G responses to a question, T tokens of a response.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from common.config.schema import AlgorithmConfig, Baseline, KLEstimator

MAX_SCORE = 10.0
MAX_K3_LOG_RATIO = 10.0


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
        score - algorithm.kl.coef * kl_T.double().flip(0).cumsum(0).flip(0)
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
