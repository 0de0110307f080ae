import numpy as np
import pytest
from PIL import Image

from common.models.prompt import Prompt
from scs.perturbation import add_noise, draw_view


@pytest.mark.parametrize("level", [1, 4, 12])
def test_sigma_is_2_55_per_level_in_each_channel_apart(level):
    noise = np.asarray(add_noise(Image.new("RGB", (200, 200), (128,) * 3), level, seed=0)) - 128.0
    assert noise.std(axis=(0, 1)) == pytest.approx([2.55 * level] * 3, rel=0.02)
    assert abs(noise.mean()) < 0.01 * 2.55 * level
    assert abs(np.corrcoef(noise[..., 0].ravel(), noise[..., 1].ravel())[0, 1]) < 0.02


def test_noise_clips_instead_of_wrapping_round():
    noisy = np.asarray(add_noise(Image.new("RGB", (100, 100), "white"), 4, seed=0))
    assert noisy.min() > 190 and (noisy == 255).mean() == pytest.approx(0.52, abs=0.02)


def test_levels_cover_1_to_40_and_the_clean_image_is_kept():
    prompt = Prompt("", (), (Image.new("RGB", (4, 4), "grey"),))
    assert {draw_view(prompt, seed).levels[0] for seed in range(1000)} == set(range(1, 41))
    assert draw_view(prompt, 0).render().images[0] != prompt.images[0]
    assert prompt.images[0] == Image.new("RGB", (4, 4), "grey")
