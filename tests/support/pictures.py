"""Images for tests, and those that a request holds."""

import base64
import io
import random
import re

from PIL import Image

_IMAGE = re.compile(rb'(?:"data:image/\w+;base64,|"image/\w+", ?"data": ?")([A-Za-z0-9+/=]+)"')


def saved(image, kind="png", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def picture(color="red", size=(64, 48), kind="png"):
    return saved(Image.new("RGB", size, color), kind)


def noise(size, seed=0, kind="jpeg"):
    """It does not compress."""
    return saved(Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3)), kind)


def photo(size=(4000, 3000), kind="jpeg"):
    """As a phone that is held upright saves it: on its side, with a tag that says so. Blue sky is above green grass."""
    image = Image.new("RGB", size, "lime")
    image.paste("blue", (0, 0, size[0] // 2, size[1]))
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = 6, "A camera's maker"
    return saved(image, kind, exif=tags)


def opened(data):
    return Image.open(io.BytesIO(data))


def color_at(image, x=0.5, y=0.5):
    """The nearest pure color, as 0 or 1 for red, green and blue."""
    pixel = image.convert("RGB").getpixel((int(image.width * x), int(image.height * y)))
    return tuple(round(value / 255) for value in pixel)


def is_upright(image):
    return image.height > image.width and [color_at(image, y=y) for y in (0.1, 0.9)] == [(0, 0, 1), (0, 1, 0)]


def images_in(request):
    """In any of the wire formats."""
    return [opened(base64.b64decode(each, validate=True)) for each in _IMAGE.findall(request.raw)]


def billed_size(raw):
    """The bytes of JSON, where an image counts as four for each patch of 28 pixels."""
    size = len(raw)
    for each in _IMAGE.findall(raw):
        image = opened(base64.b64decode(each))
        size += 4 * -(-image.width // 28) * -(-image.height // 28) - len(each)
    return size


def attachment(name, data, **fields):
    return {"name": name, "data": base64.b64encode(data).decode(), **fields}
