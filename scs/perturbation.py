"""Noisy views of a prompt's images."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from common.models.prompt import Prompt
from common.seeding import derive_seed, seeded_rng

MAX_LEVEL = 40
SIGMA_PER_LEVEL = 2.55


@dataclass(frozen=True)
class View:
    """A recipe rather than pixels: a step has far more views than would fit in memory."""

    clean: Prompt
    levels: tuple[int, ...]
    """A noise level for each image."""
    seed: int

    def render(self) -> Prompt:
        noisy = tuple(
            add_noise(image, level, derive_seed(self.seed, number))
            for number, (image, level) in enumerate(
                zip(self.clean.images, self.levels, strict=True)
            )
        )
        return replace(self.clean, images=noisy, perturbed=True)


def draw_view(prompt: Prompt, seed: int) -> View:
    levels = seeded_rng(seed, "levels").integers(1, MAX_LEVEL, len(prompt.images), endpoint=True)
    return View(prompt, tuple(levels.tolist()), seed)


def add_noise(image: Image.Image, level: int, seed: int) -> Image.Image:
    pixels = np.asarray(image, dtype=np.float32)
    noise = np.random.default_rng(seed).standard_normal(pixels.shape, dtype=np.float32)
    noisy = pixels + SIGMA_PER_LEVEL * level * noise
    return Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8))
