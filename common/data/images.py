"""Images as a person sees them: upright, on white, and of a size that models accept."""

import io
import math
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO

from PIL import Image, ImageOps, UnidentifiedImageError

ImageSource = Path | bytes | Image.Image | Callable[[], Image.Image]
"""A function makes a new image each time, and may be called from any thread."""

# Qwen's processor refuses more than 200, and rounding its sides to patches can double the ratio.
MAX_ASPECT_RATIO = 50
# Checked on the file's header. Decoding takes up to 12 bytes a pixel.
MAX_FILE_PIXELS = 64_000_000
# Not all that Pillow knows: it would run an EPS file through Ghostscript.
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "PPM")
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ppm")
# What Pillow raises for a missing, cut-off, malformed or oversized file.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


def names_image(cell: object) -> bool:
    """Whether a cell looks like a picture's path, or a list of them."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, str) and first[-10:].lower().rstrip("'\"] ").endswith(SUFFIXES)


def load_image(source: ImageSource, max_pixels: int) -> Image.Image:
    if isinstance(source, Path | bytes):
        with open_image(source if isinstance(source, Path) else io.BytesIO(source)) as opened:
            return load_image(opened, max_pixels)
    image = source if isinstance(source, Image.Image) else source()
    return _fit(_to_rgb(ImageOps.exif_transpose(image)), max_pixels)


def open_image(file: Path | IO[bytes]) -> Image.Image:
    """Reads no more than the header."""
    # A pipe or a device would never end.
    if isinstance(file, Path) and not file.is_file():
        raise FileNotFoundError("there is no such file")
    limit = f"the limit of {MAX_FILE_PIXELS // 10**6} million pixels"
    try:
        with _without_size_warning():
            image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(f"it is far above {limit}. Scale it down") from None
    except UnidentifiedImageError:
        raise ValueError(f"it is damaged, or none of {', '.join(FORMATS)}") from None
    if image.width * image.height > MAX_FILE_PIXELS:
        image.close()
        raise ValueError(f"it is {image.width} by {image.height}, above {limit}. Scale it down")
    return image


def _without_size_warning() -> AbstractContextManager[object]:
    # The filters are the whole process's. Other threads load only images that have been tried.
    if threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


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
