import numpy as np
import torch

from common.sampling.draw import draw_tokens


def streams(count):
    return [np.random.default_rng(seed) for seed in range(count)]


def test_tokens_are_drawn_as_often_as_their_chances_say():
    chances = torch.tensor([0.3, 0.0, 0.05, 0.1, 0.0, 0.0, 0.0, 0.0, 0.25, 0.1, 0.2])
    draws = 20_000
    counts = draw_tokens(chances.log().expand(draws, -1), streams(draws)).bincount(minlength=11)
    spread = (draws * chances * (1 - chances)).sqrt()
    assert ((counts - draws * chances).abs() <= 4 * spread).all()


def test_rounding_in_a_flat_distribution_does_not_change_the_draw():
    random = torch.Generator().manual_seed(0)
    logprobs = torch.randn(200, 50_000, generator=random).log_softmax(-1)
    nudged = logprobs + 1e-5 * torch.randn(logprobs.shape, generator=random)
    assert torch.equal(draw_tokens(logprobs, streams(200)), draw_tokens(nudged, streams(200)))
