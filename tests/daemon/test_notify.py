import os
import signal
import socket
import time

import pytest

from swarm.daemon.notify import Notifier
from tests.support.model import call, say
from tests.support.waiting import eventually


class Manager:
    """The end of the protocol that systemd holds."""

    def __init__(self, address):
        self.address, self.heard = address, []
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(60)

    def until(self, key):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            self.heard.append(dict(line.split("=", 1) for line in self.socket.recv(4096).decode().split("\n")))
            if key in self.heard[-1]:
                return self.heard[-1]
        raise TimeoutError(key)


@pytest.fixture
def manager():
    listener = Manager(f"@swarm-test-{os.urandom(8).hex()}")
    yield listener
    listener.socket.close()


def test_systemd_hears_of_start_reload_and_a_stop_that_lets_a_command_end(site, model, manager):
    site.configure({"tools": ["shell"], "permissions": {"shell": "allow"}}, limits={"drain_seconds": 100})
    model.on("work", call("shell", command="env > env; until [ -e go ]; do sleep 0.05; done; echo paid"), say("ok"))
    site.env |= {"NOTIFY_SOCKET": manager.address, "WATCHDOG_USEC": "600000"}
    daemon = site.spawn("serve")
    manager.until("READY")
    id = site.submit("work")  # at once: ready means that it takes work
    assert "queued" in manager.until("STATUS")["STATUS"]
    manager.until("WATCHDOG")

    daemon.send_signal(signal.SIGHUP)
    assert int(manager.until("RELOADING")["MONOTONIC_USEC"]) <= time.monotonic() * 1e6
    manager.until("READY")
    site.config.write_text("agents: [")
    daemon.send_signal(signal.SIGHUP)
    manager.until("RELOADING")
    manager.until("READY")
    site.configure()

    environment = eventually(lambda: (site.workspace / "env").exists() and (site.workspace / "env").read_text())
    assert "NOTIFY_SOCKET" not in environment
    manager.until("WATCHDOG")
    daemon.send_signal(signal.SIGTERM)
    assert int(manager.until("STOPPING")["EXTEND_TIMEOUT_USEC"]) > 100e6
    manager.until("WATCHDOG")
    assert site.ask("daemon.status")["daemon"]["stopping"]
    (site.workspace / "go").touch()
    assert daemon.wait(60) == 0
    assert any(getattr(entry, "text", "").startswith("paid") for entry in site.entries(id))


def test_a_daemon_that_cannot_start_is_never_ready(site, manager):
    site.configure({"model": "missing"})
    site.env["NOTIFY_SOCKET"] = manager.address
    site.cli("serve", code=2)
    manager.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.socket.recv(4096)


def test_a_status_is_one_line_and_a_manager_that_is_gone_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manager = Manager("notify")
    notifier = Notifier(manager.address)
    notifier.status("busy\nREADY=1")
    assert manager.until("STATUS") == {"STATUS": "busy READY=1"}
    for _ in range(2000):  # more than its queue holds
        notifier.status("busy")
    manager.socket.close()
    notifier.ready()


@pytest.mark.parametrize(
    ("period", "pid", "seconds"), [("2000000", "", 2), ("2000000", "own", 2), ("2000000", "0", None), ("x", "", None)]
)
def test_the_watchdog_is_fed_only_if_it_is_meant_for_this_process(monkeypatch, period, pid, seconds):
    monkeypatch.setenv("NOTIFY_SOCKET", "@unused")
    monkeypatch.setenv("WATCHDOG_USEC", period)
    monkeypatch.setenv("WATCHDOG_PID", pid.replace("own", str(os.getpid())))
    assert Notifier.from_environment().watchdog_seconds == seconds
    assert not {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"} & set(os.environ)
