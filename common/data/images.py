"""Images as a person sees them: upright, on white, and of a size that models accept."""

import io
import math
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageOps

ImageSource = Path | bytes | Image.Image | Callable[[], Image.Image]

# Qwen's processor refuses more than 200, and rounding its sides to patches can double the ratio.
MAX_ASPECT_RATIO = 50
# What Pillow raises for a missing, cut-off, malformed or oversized file.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)


def load_image(source: ImageSource, max_pixels: int) -> Image.Image:
    if isinstance(source, Path | bytes):
        with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as opened:
            return load_image(opened, max_pixels)
    image = source if isinstance(source, Image.Image) else source()
    return _fit(_to_rgb(ImageOps.exif_transpose(image)), max_pixels)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):
        # convert() would clip 16-bit grey at 255, which leaves a white picture.
        image = image.convert("I").point(lambda value: value * (1 / 257))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _fit(image: Image.Image, max_pixels: int) -> Image.Image:
    shortest = math.ceil(max(image.size) / MAX_ASPECT_RATIO)
    canvas = (max(image.width, shortest), max(image.height, shortest))
    scale = min(1.0, math.sqrt(max_pixels / math.prod(canvas)))

    def scaled(size: tuple[int, int]) -> tuple[int, int]:
        return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))

    fitted = Image.new("RGB", scaled(canvas), "white")
    fitted.paste(image.resize(scaled(image.size), Image.Resampling.BICUBIC))
    return fitted
