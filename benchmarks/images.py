"""The daemon's memory while many runs each have a request with many images in flight, beside the same with none."""

import argparse
import asyncio
import io
import random
import sys

import uvloop
from PIL import Image

from benchmarks import rig
from swarm import File

_SIZE = 1200, 900
_CALLERS = 4  # that upload at once


def photo(base: Image.Image, number: int) -> File:
    """Each differs from all others, so the store shares nothing. Like a photo, it compresses little."""
    image = base.copy()
    image.paste(tuple(number.to_bytes(3)), (number % 1000, 0, number % 1000 + 64, 64))
    image.save(buffer := io.BytesIO(), "jpeg", quality=75)
    return File(f"{number}.jpg", buffer.getvalue())


async def submit(daemon: rig.Daemon, ids: list[str], images: int) -> int:
    """Gives the bytes that it has attached."""
    base = Image.frombytes("RGB", _SIZE, random.Random(0).randbytes(_SIZE[0] * _SIZE[1] * 3))
    callers = asyncio.Semaphore(_CALLERS)

    async def one(run: int, id: str) -> int:
        async with callers:
            files = [photo(base, run * images + each) for each in range(images)]
            await daemon.client.submit("steps=0 latency=0 hold=0", id=id, attachments=files)
            return sum(len(file.data) for file in files)

    return sum(await asyncio.gather(*(one(*each) for each in enumerate(ids))))


def measure(url: str, runs: int, images: int) -> tuple[float, float, int]:
    """The daemon's peak in MB, what it holds while the model has all requests, and the bytes that were attached."""
    config = rig.configuration(url)
    config["models"]["default"]["images"] = True
    with rig.daemon(url, config=config) as daemon:
        attached = uvloop.run(submit(daemon, ids := rig.new_ids(runs), images))
        rig.until(lambda: rig.ask_mock(url)["held"] >= runs, seconds=3600, pause=0.2)
        holding, sent = daemon.megabytes(), rig.ask_mock(url)["held_bytes"]
        if sent < attached // 2:
            sys.exit(f"The model got only {sent:,} bytes.")
        rig.ask_mock(url, "release")
        daemon.check(ids, 0)
        return daemon.megabytes("VmHWM"), holding, sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--images", type=int, default=10)
    given = parser.parse_args()
    with rig.mock() as url:
        figures = {images: measure(url, given.runs, images) for images in (0, given.images)}
    for images, (peak, holding, sent) in figures.items():
        print(f"{given.runs} runs of {images} images: {sent / 2**20:.0f} MB of requests in flight")
        print(
            f"  holding {holding:.0f} MB, peak {peak:.0f} MB: {peak / figures[0][0]:.2f} times the peak without images"
        )


if __name__ == "__main__":
    main()
