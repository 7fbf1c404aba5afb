import asyncio
import json
import socket
import stat

import pytest

from swarm.config.home import Home, socket_address
from swarm.core.errors import Unavailable
from swarm.core.task import MAX_TASK_BYTES
from swarm.daemon import services
from swarm.daemon import socket as daemon_socket
from swarm.daemon.services import Services
from tests.support.model import say
from tests.support.waiting import eventually


def connect(site):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    with socket_address(site.home.socket) as address:
        connection.connect(address)
    return connection


def answer_to(site, data):
    with connect(site) as connection:
        connection.sendall(data)
        return json.loads(connection.makefile().readline())


def test_one_daemon_has_a_state_folder_until_it_dies(site):
    site.serve()
    assert "already running" in site.cli("serve", code=2).stderr
    assert site.run("hello")["status"] == "completed"
    site.kill()
    assert site.home.socket.exists()
    site.serve()
    site.stop()
    assert not site.home.socket.exists()


def test_the_state_folder_and_its_socket_are_private(site):
    site.home.path.mkdir(mode=0o755)
    site.start()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (site.home.path, site.home.socket)] == [0o700, 0o600]


def test_a_state_folder_may_be_deeper_than_a_socket_address_allows(site):
    site.home = Home(site.folder / ("deep" * 50))
    site.env["SWARM_HOME"] = str(site.home.path)
    site.serve()
    assert site.json("status")["daemon"]["pid"] == site.daemon.pid


def test_a_wrong_configuration_exits_2(site):
    site.configure({"budgit": 3})
    assert "Did you mean 'budget'?" in site.cli("serve", code=2).stderr


def test_a_file_in_the_place_of_the_shared_socket_is_left_alone(site):
    before = site.config.read_text()
    assert "Cannot make the socket" in site.cli("serve", "--socket", site.config, code=2).stderr
    assert site.config.read_text() == before


def test_a_malformed_request_is_refused_and_the_daemon_goes_on(site):
    site.start()
    lines = [b"", b"hello", b"[1]", b"\xff\xfe", b"[" * 100_000, b"{}", b'{"op": 7}', b'{"op": "no.such.op"}']
    lines += [b'{"op": "show"}', b'{"op": "show", "id": [1]}', b'{"op": "show", "id": "x", "context": 1}']
    for line in lines:
        assert answer_to(site, line + b"\n")["error"] == "refused", line[:50]
    assert site.run("hello")["status"] == "completed"


def test_an_oversized_request_is_told_the_limit(site):
    site.start()
    answer = answer_to(site, b"x" * (3 * MAX_TASK_BYTES) + b"\n")
    assert answer["error"] == "too_large" and "1 MB" in answer["message"]
    assert site.is_up()


def test_a_caller_that_never_ends_its_request_is_sent_away(site, monkeypatch):
    monkeypatch.setattr(daemon_socket, "REQUEST_SECONDS", 0.05)
    site.start()
    assert "newline" in answer_to(site, b'{"op": "runs"}')["message"]


def test_a_caller_that_hangs_up_leaves_its_run_and_nothing_else(site, model, gate, caplog):
    model.on("slow", say("done").after(gate))
    site.start()
    watchers = len(site.node.harness.watchers)
    connect(site).close()
    with connect(site) as connection, connection.makefile() as answers:
        connection.sendall(b'{"op": "run", "task": {"id": "t1", "prompt": "slow"}}\n')
        assert json.loads(answers.readline())["value"]["type"] == "accepted"
        assert len(site.node.harness.watchers) == watchers + 1
    eventually(lambda: len(site.node.harness.watchers) == watchers)
    gate.set()
    assert site.wait("t1")["output"] == "done"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.parametrize("error", [RuntimeError("bug"), Unavailable("away"), asyncio.CancelledError("leaked")])
async def test_a_service_that_dies_is_restarted_with_back_off(monkeypatch, error):
    attempts, healed = [], asyncio.Event()
    monkeypatch.setattr(services, "backoff", lambda attempt, first: attempts.append(attempt) or 0)

    async def frail():
        if len(attempts) < 3:
            raise error
        healed.set()
        await asyncio.Future()

    owner = Services()
    owner.start("frail", frail)
    await asyncio.wait_for(healed.wait(), 30)
    assert (attempts, owner.failing) == ([1, 2, 3], {"frail": str(error)})
    await owner.stop()
    assert (owner.names, owner.failing) == ([], {})


async def test_a_service_that_fails_as_it_is_stopped_stays_stopped():
    starts, owner = asyncio.Queue(), Services()

    async def messy():
        try:
            starts.put_nowait(None)
            await asyncio.Future()
        finally:
            raise OSError("could not close")

    owner.start("messy", messy)
    await starts.get()
    await asyncio.wait_for(owner.stop(), 30)
    assert starts.empty()
