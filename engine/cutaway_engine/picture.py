"""A picture as a model, a chat or another server gets it: upright, opaque, and with nothing in it but its pixels."""

import base64
import functools
import hashlib
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .errors import RequestError
from .units import format_bytes

if TYPE_CHECKING:
    from PIL import Image

MOST_PIXELS = 64_000_000
MOST_BYTES = 50_000_000
_LONGEST_SIDE = 4096  # no model looks closer
_FORMATS = ("PNG", "JPEG", "AVIF", "HEIF", "WEBP", "GIF", "TIFF", "BMP")
_PHOTOS = ("JPEG", "MPO", "HEIF", "AVIF")
_LIGHT = 200  # of 255
_MOST_PAGES = 2000
_SUBFILE_TYPE = 254  # a TIFF tag, in which these bits mark a thumbnail and a mask
_NOT_A_PAGE = 0b101
_PNG = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Picture:
    """A PNG or a JPEG file without metadata. `read_picture` makes one from any picture."""

    data: bytes = field(repr=False, compare=False)
    width: int
    height: int
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "digest", hashlib.sha256(self.data).hexdigest())

    @property
    def media_type(self) -> str:
        return "image/png" if self.data.startswith(b"\x89PNG") else "image/jpeg"

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"

    def image(self) -> "Image.Image":
        from PIL import Image

        return Image.open(io.BytesIO(self.data)).convert("RGB")


@functools.cache
def _learn_heic() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _too_large(name: str) -> RequestError:
    return RequestError(f"{name} has more than {MOST_PIXELS // 10**6} million pixels. Export a smaller copy.")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    from PIL import Image, UnidentifiedImageError

    try:
        yield
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except UnidentifiedImageError:
        raise RequestError(
            f"{name} is not a whole PNG, JPEG, HEIC, AVIF, WebP or GIF picture. Export it as one."
        ) from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, RuntimeError):
        raise RequestError(f"{name} is damaged or cut short. Save or download it again.") from None


def _without_damaged_extras(data: bytes) -> bytes:
    """Browsers pass over a PNG's optional chunk, such as a colour profile, if its checksum is wrong. Pillow gives up."""
    if not data.startswith(_PNG):
        return data
    kept = [_PNG]
    start = len(_PNG)
    while (kind := data[start + 4 : start + 8]).isalpha() and kind != b"IDAT":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if kind[:1].isupper() or zlib.crc32(data[start + 4 : end - 4]) == int.from_bytes(data[end - 4 : end]):
            kept.append(data[start:end])
        start = end
    return b"".join([*kept, data[start:]])


def _open(data: bytes, name: str) -> "Image.Image":
    """Only the header is read."""
    from PIL import Image

    _learn_heic()
    image = Image.open(io.BytesIO(_without_damaged_extras(data)), formats=_FORMATS)
    if image.width * image.height > MOST_PIXELS:
        raise _too_large(name)
    return image


def _opaque(image: "Image.Image") -> "Image.Image":
    """On white, unless what is drawn is so light that it would vanish there."""
    from PIL import Image, ImageStat

    if image.mode.startswith("I;16"):  # Pillow would clip these to 8 bits
        image = image.point(lambda value: value / 257)
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    drawn = ImageStat.Stat(image.convert("L"), mask=image.getchannel("A"))
    is_light = drawn.count[0] > 0 and drawn.mean[0] > _LIGHT and drawn.stddev[0] < 255 - _LIGHT
    background = Image.new("RGBA", image.size, "#303030" if is_light else "white")
    return Image.alpha_composite(background, image).convert("RGB")


def _is_bare_jpeg(image: "Image.Image", data: bytes) -> bool:
    """One with no metadata and nothing after its end, such as our own, need not lose by being saved again."""
    segments = [name for name, _ in getattr(image, "applist", ())]
    is_plain = image.mode == "RGB" and max(image.size) <= _LONGEST_SIDE
    return segments == ["APP0"] and is_plain and data.find(b"\xff\xd9") == len(data) - 2


def _cleaned(image: "Image.Image") -> Picture:
    from PIL import Image, ImageOps

    is_photo = image.format in _PHOTOS
    upright = _opaque(ImageOps.exif_transpose(image))
    upright.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE), Image.Resampling.LANCZOS)
    upright.info.clear()  # where it was taken, among much else
    saved = io.BytesIO()
    if is_photo:
        upright.save(saved, "JPEG", quality=95, subsampling=0)
    else:
        upright.save(saved, "PNG", compress_level=3)
    return Picture(saved.getvalue(), *upright.size)


def read_picture(data: bytes, name: str = "This picture") -> Picture:
    """Of an animation, the first frame. Raises RequestError, which begins with `name`."""
    if len(data) > MOST_BYTES:
        raise RequestError(f"{name} is larger than {format_bytes(MOST_BYTES)}. Export a smaller copy.")
    with _explained(name):
        _open(data, name).verify()
        image = _open(data, name)
        image.load()
        return Picture(data, *image.size) if _is_bare_jpeg(image, data) else _cleaned(image)


def _pages(image: "Image.Image", name: str) -> list[int]:
    """The frames that are pages. Only a TIFF has more than one."""
    from PIL import ImageSequence, TiffImagePlugin

    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return [image.tell()]
    frames = []
    for frame, _ in enumerate(ImageSequence.Iterator(image)):
        if frame >= _MOST_PAGES:
            raise RequestError(f"{name} has more than {_MOST_PAGES:,} pages. Split it.")
        if not image.tag_v2.get(_SUBFILE_TYPE, 0) & _NOT_A_PAGE:
            frames.append(frame)
    return frames or [0]


def count_picture_pages(data: bytes, name: str) -> int:
    with _explained(name):
        return len(_pages(_open(data, name), name))


def _with_square_pixels(image: "Image.Image") -> "Image.Image":
    """A fax has twice as many to the inch across as down."""
    across, down = (float(dots) for dots in image.info.get("dpi") or image.info.get("resolution") or (1, 1))
    if not (across > 0 and down > 0 and 1.2 < max(across / down, down / across) < 4.5):
        return image
    finer = max(across, down)
    size = (round(image.width * finer / across), round(image.height * finer / down))
    return (image.convert("L") if image.mode == "1" else image).resize(size)


def picture_page(data: bytes, number: int, name: str) -> "Image.Image":
    """Upright and opaque, and at its full size, so that its text can be recognised. The first is 1."""
    from PIL import ImageOps

    with _explained(name):
        image = _open(data, name)
        image.seek(_pages(image, name)[number - 1])
        if image.width * image.height > MOST_PIXELS:
            raise _too_large(name)
        return _opaque(ImageOps.exif_transpose(_with_square_pixels(image)))
