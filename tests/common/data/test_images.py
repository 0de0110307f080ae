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


def saved(values, dtype, form="TIFF", **options):
    file = io.BytesIO()
    Image.fromarray(np.array([values], dtype)).save(file, form, **options)
    return file.getvalue()


def shades(source):
    return np.asarray(load_image(source, MANY))[0, :, 0].tolist()


SHADES = [0, 51, 255]
DEEP = {
    "16-bit PGM": b"P5 3 1 65535\n" + np.array([0, 13107, 65535], ">u2").tobytes(),
    "PGM that states its white": b"P2 3 1 1000\n0 200 1000\n",
    "16 bits in 32": saved([0, 13107, 65535], np.int32),
    "8 bits in 32": saved(SHADES, np.int32),
    "32 bits": saved([0, 4 * 10**8, 2 * 10**9], np.int32),
    "12 bits in 16": saved([0, 819, 4095], np.uint16, "PNG"),
    "8 bits in 16": saved(SHADES, np.uint16, "PNG"),
    "big-endian": saved([0, 13107, 65535], ">u2"),
    "signed": saved([-1000, -200, 3000], np.int32),
    "fractions": saved([0, 0.2, 1], np.float32),
    "floats to 255": saved(SHADES, np.float32),
    "floats of any range": saved([0, 0.5, 2.5], np.float32),
    "not numbers": saved([np.nan, 0.2, np.inf], np.float32),
    "white is zero": saved([65535, 52428, 0], np.uint16, tiffinfo={262: 0}),
    "transparent": saved([0, 13107, 7], np.uint16, "PNG", transparency=7),
}


@pytest.mark.parametrize("name", DEEP)
def test_grey_of_any_depth_keeps_its_shades(name):
    assert shades(DEEP[name]) == SHADES


def test_unsigned_values_do_not_wrap_around():
    signed = saved([0, 858993459, -1], np.int32)
    sample_format = b"\x53\x01\x03\x00\x01\x00\x00\x00"
    assert shades(signed.replace(sample_format + b"\x02", sample_format + b"\x01")) == SHADES


def test_a_picture_is_not_stretched_where_it_fits_a_usual_scale():
    assert shades(saved([100 * 257, 128 * 257], np.uint16)) == [100, 128]
    assert shades(saved([100, 128], np.int32)) == shades(saved([100, 128], "f")) == [100, 128]


def test_a_picture_of_no_numbers_is_refused():
    with pytest.raises(ValueError, match="finite"):
        load_image(saved([np.nan], np.float32), MANY)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGBA", "CMYK", "YCbCr", "LAB"])
def test_every_mode_keeps_black_and_white(mode):
    file, image = io.BytesIO(), Image.new("RGB", (2, 1))
    image.putpixel((1, 0), (255, 255, 255))
    image.convert(mode).save(file, "TIFF", compression="tiff_lzw")
    assert shades(file.getvalue()) == pytest.approx([0, 255], abs=2)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from([b"", b"II*\0", b"MM\0*\0\0\0\x08"]), st.binary(max_size=40))
def test_junk_in_place_of_exif_does_not_cost_the_picture(start, junk):
    image = noise_image(5, 3)
    assert np.array_equal(load_image(png(image, exif=start + junk), MANY), image)


def test_an_orientation_beside_a_malformed_tag_is_followed():
    orientation = b"\x01\x12\0\x03\0\0\0\x01\0\x06\0\0"
    resolution_as_text = b"\x01\x1a\0\x02\0\0\0\x02a\0\0\0"
    exif = b"MM\0*\0\0\0\x08\0\x02" + orientation + resolution_as_text + bytes(4)
    assert load_image(png(noise_image(5, 3), exif=exif), MANY).size == (3, 5)


def test_a_turned_grey_tiff_is_upright_from_a_path(tmp_path):
    values = np.arange(0, 240, 20, dtype=np.uint8).reshape(3, 4)
    Image.fromarray(values).save(tmp_path / "a.tif", tiffinfo={0x0112: 6})
    loaded = np.asarray(load_image(tmp_path / "a.tif", MANY))[..., 0]
    assert loaded.tolist() == np.rot90(values, -1).tolist()
