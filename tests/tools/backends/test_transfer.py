import os
import random

import pytest

from swarm.config.load import load_config
from swarm.tools import backends
from swarm.tools.backends.base import Place
from swarm.tools.confinement import Refusal
from swarm.tools.ssh import connections

pytestmark = pytest.mark.parametrize("backend", ["local", "sandbox", "ssh", "docker"], indirect=True)


@pytest.fixture
async def place(site, backend):
    site.configure({"backend": backend})
    yield backends.at(Place(load_config(site.config), site.home, "main"))
    await connections.close()


async def test_any_bytes_go_in_and_come_out_and_what_is_there_stays(site, place):
    data = random.Random(0).randbytes(1_000_000)
    await place.put_file("a/b.bin", data)
    await place.put_file("a/b.bin", b"other")
    assert [(path.name, path.read_bytes()) for path in (site.workspace / "a").iterdir()] == [("b.bin", data)]
    assert (await place.get_file("a/b.bin", 1 << 40), await place.get_file("a/b.bin", 3)) == (data, data[:3])


async def test_both_ways_are_confined_to_plain_files_of_the_workspace(site, place):
    (site.workspace / "out").symlink_to(site.folder)
    os.mkfifo(site.workspace / "pipe")
    reasons = {"out/agents.yaml": "outside the", "../agents.yaml": "outside the", "pipe": "not a plain", ".": "not a"}
    for path, why in (reasons | {"gone.txt": "There is no gone.txt", "a\0": "null"}).items():
        with pytest.raises(Refusal, match=why):
            await place.get_file(path, 10)
    with pytest.raises(Refusal, match="outside the workspace"):
        await place.put_file("out/new.txt", b"x")
    assert not (site.folder / "new.txt").exists()
