import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from common.data.images import load_image
from tests.helpers import noise_image

MANY = 10**6


def png(image, **options):
    file = io.BytesIO()
    image.save(file, "PNG", **options)
    return file.getvalue()


def half_transparent(mode):
    image = Image.new(mode, (2, 1), 0)
    if mode == "P":
        image.putpalette([0, 0, 0, 0, 0, 0])
        image.putpixel((1, 0), 1)
        return png(image, transparency=0)
    image.putpixel((1, 0), (0, 0, 0, 255) if mode == "RGBA" else (0, 255))
    return png(image)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparent_black_loads_as_white(mode):
    assert np.asarray(load_image(half_transparent(mode), MANY)).tolist() == [[[255] * 3, [0] * 3]]


STORED_AS = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_loads_upright_from_every_source(orientation, tmp_path):
    upright, exif = np.asarray(noise_image(5, 3)), Image.Exif()
    exif[0x0112] = orientation
    data = png(Image.fromarray(STORED_AS[orientation](upright)), exif=exif)
    (tmp_path / "photo.png").write_bytes(data)
    for source in tmp_path / "photo.png", data, Image.open(io.BytesIO(data)):
        assert np.array_equal(load_image(source, MANY), upright)


def test_sixteen_bit_grey_keeps_its_shades():
    image = Image.fromarray(np.array([[0, 128 * 257, 65535]], dtype=np.uint16))
    assert np.asarray(load_image(png(image), MANY))[0, :, 0].tolist() == [0, 128, 255]


@given(st.integers(1, 3000), st.integers(1, 300), st.integers(56 * 56, 200_000))
def test_any_size_comes_out_within_the_limits(width, height, max_pixels):
    image = load_image(Image.new("L", (width, height)), max_pixels)
    assert image.mode == "RGB" and 0 < image.width * image.height <= max_pixels
    assert max(image.size) / min(image.size) < 60
    if width * height <= max_pixels and max(width, height) <= 50 * min(width, height):
        assert image.size == (width, height)
