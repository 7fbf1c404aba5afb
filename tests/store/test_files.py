import random

import pytest

from swarm.core.errors import Damaged
from swarm.store import files

pytestmark = pytest.mark.both_stores


async def test_any_range_of_a_file_reads_back(store):
    numbers = random.Random(0)
    for size in (0, 1, 262_144, 700_001):
        await store.write(files.put, "run", str(size), data := numbers.randbytes(size))
        assert await store.read(files.read, str(size)) == data
        for offset in (0, 262_143, 262_144, size, size + 300_000, numbers.randrange(700_000)):
            for length in (1, 262_144, 300_000):
                assert await store.read(files.read, str(size), offset, length) == data[offset : offset + length]


async def test_a_content_is_stored_once_and_goes_with_its_last_run(store):
    for run in ("a", "a", "b"):
        await store.write(files.put, run, "x", b"data")
    assert await store.read(lambda tx: tx.value("SELECT count(*) FROM file_pieces")) == 1
    await store.write(files.release, "a")
    assert await store.read(files.read, "x") == b"data"
    await store.write(files.release, "b")
    with pytest.raises(Damaged, match="missing from the store"):
        await store.read(files.read, "x")
