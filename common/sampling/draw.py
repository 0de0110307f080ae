"""Draws one token for each row, from that row's own random stream."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def draw_tokens(logprobs_RV: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """An exact draw by two exponential races: among blocks of tokens, then within the winner.

    Rounding in the probabilities varies with the batch. It almost never changes a race's winner,
    whereas it does move the narrow steps of a cumulative sum. Two races need 2 * sqrt(V) random
    numbers instead of V.
    """
    rows, vocabulary = logprobs_RV.shape
    side = math.isqrt(vocabulary - 1) + 1
    padded = torch.nn.functional.pad(logprobs_RV.exp(), (0, side * side - vocabulary))
    grid = padded.view(rows, side, side)
    drawn = np.stack([stream.standard_exponential((2, side)) for stream in streams])
    times = torch.from_numpy(drawn).to(grid).clamp_min(1e-30)
    block_R = (grid.sum(-1) / times[:, 0]).argmax(-1)
    winners_RS = grid[torch.arange(rows, device=grid.device), block_R]
    return block_R * side + (winners_RS / times[:, 1]).argmax(-1)
