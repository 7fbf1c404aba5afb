"""Making an image fit for any model: upright, scaled, without metadata, and as PNG or JPEG."""

import io
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

# No provider refuses or shrinks an image within these limits, so one copy serves a model and all its fallbacks.
LONGEST_EDGE = 1568
MOST_PATCHES = 1568
MOST_BYTES = 700_000
DAMAGE = (OSError, ValueError, TypeError, SyntaxError, KeyError)  # what Pillow raises for a bad page
_PATCH = 28
_MOST_PIXELS = 220_000_000  # more than a phone's camera makes
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "BMP", "TIFF")  # Pillow hands some others to outside programs


def fit(data: bytes) -> tuple[bytes, str, int, int, str]:
    """The new image, its media type, its width, its height, and which part of the file it is, if not all."""
    opened, part = _open(data), ""
    if opened.format == "TIFF":
        part = f"page 1 of {count}" if (count := page_count(data)) > 1 else ""
    elif opened.format != "MPO" and getattr(opened, "is_animated", False):
        part = "the first frame of an animation"
    return *_fitted(opened), part


def page_count(data: bytes) -> int:
    """Of a TIFF. A damaged page is the last that can be found."""
    opened, count = _open(data), 1
    while True:
        try:
            opened.seek(count)
        except EOFError:
            return count
        except DAMAGE:
            return count + 1
        count += 1


def page(data: bytes, number: int) -> bytes:
    (opened := _open(data)).seek(number - 1)
    return _fitted(opened)[0]


def _open(data: bytes) -> "Image":
    from PIL import Image, UnidentifiedImageError

    Image.MAX_IMAGE_PIXELS = None
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"it is damaged, or in none of the formats {', '.join(_FORMATS)}") from None


def _fitted(opened: "Image") -> tuple[bytes, str, int, int]:
    from PIL import Image, ImageOps

    if opened.width * opened.height > _MOST_PIXELS:
        raise ValueError(f"it has {opened.width:,} by {opened.height:,} pixels, and the limit is {_MOST_PIXELS:,}")
    size = size_within_limits(*opened.size)
    opened.draft(None, size)  # a JPEG is decoded at a fraction of its size
    image = ImageOps.exif_transpose(_opaque(opened).resize(size, Image.Resampling.LANCZOS, reducing_gap=3))
    image.info.clear()
    is_photo = opened.format in ("JPEG", "MPO")
    return *_encoded(image, lossless=not is_photo), *image.size


def size_within_limits(width: int, height: int) -> tuple[int, int]:
    longest = max(width, height)
    for edge in range(min(longest, LONGEST_EDGE), 0, -1):
        size = max(1, round(width * edge / longest)), max(1, round(height * edge / longest))
        if math.ceil(size[0] / _PATCH) * math.ceil(size[1] / _PATCH) <= MOST_PATCHES:
            return size
    raise ValueError("it has no pixels")


def _opaque(image: "Image") -> "Image":
    """On white: servers drop transparency, which leaves dark writing on black."""
    from PIL import Image

    image.load()
    if image.mode.startswith("I;16"):  # converting would clip it to white
        image = image.convert("I").point(lambda value: value / 256)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    flat, layer = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    flat.paste(layer, mask=layer)
    flat.info = image.info
    return flat


def _encoded(image: "Image", *, lossless: bool) -> tuple[bytes, str]:
    """Screenshots and charts keep their sharp edges where that is small enough."""
    for kind, quality in [("png", 0)] * lossless + [("jpeg", quality) for quality in (85, 70, 50, 25)]:
        image.save(buffer := io.BytesIO(), kind, quality=quality)
        if buffer.tell() <= MOST_BYTES:
            break
    return buffer.getvalue(), f"image/{kind}"
