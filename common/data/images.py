"""Images as a person sees them: upright, on white, and of a size that models accept."""

import io
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from common.lfs import refuse_pointer

ImageSource = Path | bytes | Image.Image | Callable[[], Image.Image]
"""A function makes a new image each time, and may be called from any thread."""

# Qwen's processor refuses more than 200, and rounding its sides to patches can double the ratio.
MAX_ASPECT_RATIO = 50
# Checked on the file's header. Decoding takes up to 12 bytes a pixel, and 32 for deep grey.
MAX_FILE_PIXELS = 64_000_000
# Not all that Pillow knows: it would run an EPS file through Ghostscript.
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "PPM")
SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")
# What Pillow raises for a missing, cut-off, malformed or oversized file.
IMAGE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


def names_image(cell: object) -> bool:
    """Whether a cell looks like a picture's path, or a list of them."""
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, str) and first[-10:].lower().rstrip("'\"] ").endswith(SUFFIXES)


def load_image(source: ImageSource, max_pixels: int) -> Image.Image:
    if isinstance(source, Path | bytes):
        with open_image(source if isinstance(source, Path) else io.BytesIO(source)) as opened:
            # With a name, Pillow maps the file, and then scrambles a grey TIFF that is turned.
            opened.filename = ""  # type: ignore[attr-defined]
            return load_image(opened, max_pixels)
    image = source if isinstance(source, Image.Image) else source()
    plain = _to_rgb(image)
    plain.info.clear()
    # Only this tag is carried over. Junk in the others makes Pillow raise errors of any kind.
    with suppress(Exception):
        plain.getexif()[Tag.Orientation] = image.getexif()[Tag.Orientation]
    return _fit(ImageOps.exif_transpose(plain), max_pixels)


def open_image(file: Path | IO[bytes]) -> Image.Image:
    """Reads no more than the header."""
    # A pipe or a device would never end.
    if isinstance(file, Path) and not file.is_file():
        raise FileNotFoundError("there is no such file")
    limit = f"the limit of {MAX_FILE_PIXELS // 10**6} million pixels"
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise ValueError(f"it is far above {limit}. Scale it down") from None
    except UnidentifiedImageError:
        refuse_pointer(file)
        raise ValueError(f"it is damaged, or none of {', '.join(FORMATS)}") from None
    if image.width * image.height > MAX_FILE_PIXELS:
        image.close()
        raise ValueError(f"it is {image.width} by {image.height}, above {limit}. Scale it down")
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """convert() would clip the values at 255, which leaves a white picture or a black one."""
    values, tags = np.array(image, np.float64), getattr(image, "tag_v2", {})
    if tags and tags.get(Tag.SampleFormat, (1,)) == (1,):
        values %= 2**32  # Pillow reads unsigned 32-bit values as signed.
    if not (known := np.isfinite(values)).any():
        raise ValueError("none of its pixels is a finite number")
    low, high = values.min(initial=0, where=known), values.max(initial=-np.inf, where=known)
    # A usual scale is kept where the picture fits it and would not be nearly black on it.
    high = next((top for top in (1, 255, 65535) if low == 0 and top / 8 < high <= top), high)
    grey = np.nan_to_num((values - low) * 255 / (high - low or 1), copy=False).clip(0, 255)
    if tags.get(Tag.PhotometricInterpretation) == 0:
        grey = 255 - grey
    grey[values == image.info.get("transparency", np.nan)] = 255
    return Image.fromarray(grey.astype(np.uint8))


def _fit(image: Image.Image, max_pixels: int) -> Image.Image:
    shortest = math.ceil(max(image.size) / MAX_ASPECT_RATIO)
    canvas = (max(image.width, shortest), max(image.height, shortest))
    scale = min(1.0, math.sqrt(max_pixels / math.prod(canvas)))
    sizes = canvas, image.size
    outer, inner = ((max(1, int(w * scale)), max(1, int(h * scale))) for w, h in sizes)
    fitted = Image.new("RGB", outer, "white")
    fitted.paste(image.resize(inner, Image.Resampling.BICUBIC))
    return fitted
