import pytest

from tests.features.chat.discord_server import DiscordServer
from tests.features.chat.slack_server import SlackServer
from tests.features.chat.synapse import Synapse
from tests.features.chat.telegram_server import TelegramServer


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


@pytest.fixture(scope="module")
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
