"""From the release to the working tree, under systemd."""

import threading

import pytest

from swarm.core.version import VERSION
from tests.support.waiting import eventually
from tests.vm.disk import RELEASE, has_release
from tests.vm.guest import PATIENCE
from tests.vm.manual import block
from tests.vm.service import SystemService, shell

# What pip would do, without the minutes that it takes in the guest.
PIP_INSTALL, NEW_VERSION_ARRIVES = "/opt/swarm/bin/pip install .", "umount /opt/swarm"


@pytest.fixture
def released(guest):
    if not has_release():
        pytest.skip(f"this clone lacks the release, commit {RELEASE}")
    service = SystemService(guest)
    guest.sh("mount --bind /opt/released /opt/swarm")
    try:
        service.install()
        yield service
    finally:
        print(service.journal("-n 60"))
        service.remove()
        guest.sh("rm -rf /var/lib/swarm.before; ! mountpoint -q /opt/swarm || umount /opt/swarm")


def test_the_manuals_upgrade_keeps_results_sessions_and_unfinished_runs(released):
    service, answer = released, threading.Event()
    assert VERSION not in service.sh("swarm --version")
    ended = service.submit(shell("echo before"), options="--session shop")
    unfinished = service.submit(shell("echo paid >> ledger"), shell("cat ledger").after(answer))
    eventually(lambda: len(service.model.asked(unfinished)) == 2, PATIENCE)

    steps = block("upgrading.md", "The system's service")
    assert PIP_INSTALL in steps
    service.sh(steps.replace(PIP_INSTALL, NEW_VERSION_ARRIVES))
    answer.set()

    assert VERSION in service.sh("swarm --version") and "wind-down" in service.show("ExecStop")
    assert service.told(unfinished)[-1] == "paid\n[exit status 0]"
    assert service.told(ended) == service.run(options="--session shop") == ["before\n[exit status 0]"]
