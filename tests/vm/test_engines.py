"""The back ends' contract, run inside the guest on real engines."""

import re

import pytest

# Without the plug-ins that it does not need, pytest starts in a fraction of the time.
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -p pytest_asyncio.plugin -p pytest_timeout -p no:cacheprovider"
CONTRACT = "tests/tools/backends/test_contract.py tests/tools/backends/test_background.py"


@pytest.mark.parametrize(("engine", "user"), [("podman", "bob"), ("docker", "root")])
def test_the_container_back_end_keeps_the_contract(guest, images, engine, user):
    images.add(engine, "debian:stable-slim", user)
    report = guest.sh(f"cd /srv/swarm; SWARM_TEST_ENGINE={engine} {PYTEST} -q --tb=short -k docker {CONTRACT}", user)
    assert re.search(r"(?m)^\d+ passed, \d+ deselected", report), report
