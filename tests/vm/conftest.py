"""`make test-vm`: what we ship, in a guest with real systemd, podman and Docker. SWARM_VM names the cache's folder."""

import os
import platform
import shutil
from pathlib import Path

import pytest

from tests.support.model import ScriptedModel
from tests.vm.disk import Disk, debian_sources
from tests.vm.guest import booted
from tests.vm.images import Images

_PROGRAMS = ("apt-get", "git", "mke2fs", "mmdebstrap", "qemu-system-x86_64", "ssh")


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    if not (cache := os.environ.get("SWARM_VM")):
        pytest.skip("`make test-vm` boots a guest")
    if os.getuid() != 0:
        pytest.skip("only root can build the guest's disk")
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    if platform.machine() != "x86_64" or not debian_sources():
        pytest.skip("the guest is built from the host's apt sources: it needs Debian on x86-64, after `apt-get update`")
    model = ScriptedModel()
    try:
        with booted(Disk(Path(cache).absolute()), tmp_path_factory.mktemp("guest"), model) as running:
            yield running
    finally:
        model.close()
    assert not model.refused


@pytest.fixture(scope="session")
def images(guest):
    return Images(guest)
