import asyncio
import os
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from swarm.tools.parsing import images
from swarm.tools.parsing.process import Unparsable, in_own_process
from tests.support.pictures import color_at, is_upright, noise, opened, photo, picture, saved


async def test_a_parser_runs_elsewhere_and_without_secrets(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    assert await in_own_process(os.getpid) != os.getpid()
    assert await in_own_process(os.getenv, "OPENAI_API_KEY") is None
    assert await in_own_process(print, "what it prints is no part of its answer") is None


@pytest.mark.parametrize(
    ("job", "limits", "reason"),
    [
        ((time.sleep, 60), {"seconds": 0.2}, "took more than 0.2 s"),
        ((bytearray, 300 << 20), {"memory": 200 << 20}, "more than 200 MB of memory"),
        ((os.abort,), {}, "its parser crashed"),
        ((int, "x"), {}, "invalid literal"),
        ((__import__, "no_such_library"), {}, "the extra `files`. Run: .* 'pillow>="),
    ],
)
async def test_a_parser_that_goes_wrong_gives_a_reason(job, limits, reason):
    with pytest.raises(Unparsable, match=reason):
        await in_own_process(*job, **limits)


async def test_a_cancel_stops_the_parser():
    before = set(psutil.Process().children())
    task = asyncio.create_task(in_own_process(time.sleep, 60))
    while not (started := set(psutil.Process().children()) - before):
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert not any(each.is_running() for each in started)


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "tiff", "avif"])
async def test_a_photo_is_turned_upright_and_scaled_and_loses_its_metadata(kind):
    data, media_type, width, height, _ = await in_own_process(images.fit, photo((2000, 1500), kind))
    image = opened(data)
    assert is_upright(image) and image.size == (width, height) == (952, 1270)
    assert media_type == image.get_format_mimetype() and b"maker" not in data and not image.getexif()


@pytest.mark.parametrize(
    ("image", "kind", "color"),
    [
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "png", (1, 1, 1)),
        (Image.new("LA", (9, 9), (0, 0)), "png", (1, 1, 1)),
        (Image.new("RGB", (9, 9), "red").convert("P"), "gif", (1, 0, 0)),
        (Image.new("CMYK", (9, 9), (255, 255, 0, 0)), "jpeg", (0, 0, 1)),
        (Image.new("I;16", (9, 9), 9000), "png", (0, 0, 0)),
        (Image.new("1", (9, 9), 1), "tiff", (1, 1, 1)),
        (Image.new("RGB", (9, 9), "red"), "bmp", (1, 0, 0)),
    ],
)
def test_every_kind_of_image_looks_as_it_does_in_a_viewer(image, kind, color):
    fitted = opened(images.fit(saved(image, kind))[0])
    assert (fitted.size, color_at(fitted)) == ((9, 9), color)


def test_an_image_that_does_not_compress_is_still_small():
    data, media_type, *_ = images.fit(noise((1100, 1100), kind="png"))
    assert len(data) <= images.MOST_BYTES and media_type == "image/jpeg"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "damaged"),
        (noise((200, 200))[:2000], "truncated"),
        (picture(kind="eps"), "none of the formats"),
        (saved(Image.new("1", (16_000, 16_000))), "16,000 by 16,000 pixels"),
    ],
    ids=["empty", "cut", "postscript", "huge"],
)
async def test_a_bad_image_is_refused_with_the_reason(data, reason):
    with pytest.raises(Unparsable, match=reason):
        await in_own_process(images.fit, data)


@given(st.integers(1, 30_000), st.integers(1, 30_000))
def test_any_size_comes_within_the_limits_and_none_grows(width, height):
    new = images.size_within_limits(width, height)
    assert 1 <= new[0] <= min(width, 1568) and 1 <= new[1] <= min(height, 1568)
    assert -(-new[0] // 28) * -(-new[1] // 28) <= 1568
    assert new == (width, height) or max(width, height) > 1092


@pytest.mark.parametrize(("kind", "part"), [("tiff", "page 1 of 2"), ("gif", "the first frame of an animation")])
def test_an_image_that_is_only_part_of_its_file_says_so(kind, part):
    data = saved(opened(picture()), kind, save_all=True, append_images=[opened(picture("blue"))])
    assert (images.fit(data)[-1], images.fit(picture(kind=kind))[-1]) == (part, "")
