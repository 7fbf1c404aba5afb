from types import SimpleNamespace

import pytest

from tests.features.chat.discord_server import DiscordServer
from tests.features.chat.slack_server import SlackServer
from tests.features.chat.support import report
from tests.features.chat.synapse import Gate, Synapse, User
from tests.features.chat.telegram_server import TelegramServer
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("swarm.daemon.relay.backoff", lambda *_, **__: 0.02)


def _serving(kind, site):
    with kind() as server:
        yield server
        site.close()
    assert not server.refused


@pytest.fixture
def telegram(site):
    yield from _serving(TelegramServer, site)


@pytest.fixture
def slack(site):
    yield from _serving(SlackServer, site)


@pytest.fixture
def discord(site):
    yield from _serving(DiscordServer, site)


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    server = Synapse(tmp_path_factory.mktemp("synapse"))
    yield server
    server.stop()


@pytest.fixture
def connect(site):
    """Starts the daemon with a bridge named `chat` to a server. Further keys are the bridge's."""

    def start(server, main=None, top=None, **keys):
        site.configure(main, bridges={"chat": server.settings(**keys)}, **top or {})
        site.start()

    return start


@pytest.fixture
def matrix(site, synapse):
    """Ann, who is allowed, and the bot. `open()` makes a room and waits until the bot has joined it."""
    ann, bot = User(synapse, "ann"), User(synapse, "bot")

    def configure(main=None, top=None, **keys):
        bridge = {"platform": "matrix", "url": gate.url, "token": bot.token, "allow": ann.id, "rate": {"messages": 100}}
        site.configure(main, bridges={"chat": bridge | keys}, models={"default": {"images": True}}, **top or {})

    def open(*others, host=ann, **fields):
        eventually(lambda: report(site)["connected"])
        room = host.room(bot, *others, **fields)
        for other in others:
            other.call("POST", f"join/{room}", {})
        gate.until(lambda: bot.id in host.members(room))
        return room

    def answers(room, count, reader=ann):
        return gate.until(lambda: (heard := reader.heard(room, bot))[count - 1 :] and heard)

    with Gate(synapse) as gate:
        configure()
        yield SimpleNamespace(ann=ann, bot=bot, gate=gate, configure=configure, open=open, answers=answers)
        site.close()
