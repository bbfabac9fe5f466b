import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from cutaway_engine import RequestError, read_picture
from seeing import saved

pillow_heif.register_heif_opener()
KINDS = ["PNG", "JPEG", "HEIF", "WEBP", "GIF"]


def halves():
    image = Image.new("RGB", (120, 64), "red")
    image.paste("blue", (60, 0, 120, 64))
    return image


def is_near(pixel, colour):
    return np.abs(np.subtract(pixel, colour)).max() < 20


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "HEIF", "WEBP"])
def test_a_photo_is_turned_upright_and_loses_where_it_was_taken(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    exif[0x010E] = "Secret Street"
    exif.get_ifd(0x8825)[1] = "N"
    picture = read_picture(
        saved(halves(), kind, exif=exif.tobytes(), xmp=b"Secret Street") + b"Secret Street" * (kind == "JPEG")
    )
    assert (picture.width, picture.height) == (64, 120)
    assert is_near(picture.image().getpixel((32, 10)), (255, 0, 0))
    assert b"Secret" not in picture.data and b"Exif" not in picture.data
    assert read_picture(picture.data) == picture


def test_what_follows_a_bare_jpeg_s_end_is_dropped():
    assert b"Secret" not in read_picture(saved(halves(), "JPEG") + b"Secret\xff\xd9").data


@pytest.mark.parametrize(("ink", "is_on_white"), [("black", True), ("red", True), ("white", False)])
def test_what_is_drawn_on_nothing_stays_visible(ink, is_on_white):
    image = Image.new("RGBA", (40, 40))
    image.paste(ink, (10, 10, 30, 30))
    assert (read_picture(saved(image)).image().getpixel((0, 0)) == (255, 255, 255)) == is_on_white


@pytest.mark.parametrize(
    ("mode", "value", "kind"), [("I;16", 32896, "PNG"), ("L", 128, "JPEG"), ("CMYK", (127, 127, 127, 0), "JPEG")]
)
def test_grey_is_grey_in_any_mode(mode, value, kind):
    assert is_near(read_picture(saved(Image.new(mode, (20, 20), value), kind)).image().getpixel((5, 5)), 128)


@pytest.mark.parametrize("kind", KINDS)
def test_a_picture_that_is_cut_short_is_refused_by_name(kind):
    data = saved(Image.effect_noise((200, 200), 50).convert("RGB"), kind)
    assert read_picture(data).width == 200
    with pytest.raises(RequestError, match=r"^cat is (damaged or cut short|not a whole)"):
        read_picture(data[: len(data) // 2], "cat")


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = saved(halves())
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(RequestError, match="more than 64 million pixels"):
        read_picture(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_a_png_with_a_damaged_optional_chunk_is_read_as_browsers_read_it():
    saved = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(saved, "PNG", dpi=(72, 72))
    clean = saved.getvalue()
    assert read_picture(clean.replace(b"pHYs\0", b"pHYs\1")) == read_picture(clean)
