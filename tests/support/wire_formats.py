"""Fixtures for the server that enforces each provider's rules."""

import pytest

from tests.support.strict import StrictModel


@pytest.fixture
def strict():
    server = StrictModel()
    yield server
    server.close()
    assert not server.refused


@pytest.fixture
def setup(site, strict):
    """Configures the site for the strict server: changes to the default model, to the agent, and further models."""

    def configure(agent=None, others=None, **changes):
        models = {"default": changes, **(others or {})}
        base = {"base_url": strict.url, "backoff_seconds": 0.02}
        site.configure(agent, models={name: base | {"model": name} | _keys(each) for name, each in models.items()})

    configure()
    return configure


def _keys(settings):
    """`provider` may be any value of the fixture `api`."""
    return (
        settings | {"provider": "openai", "api": "responses"} if settings.get("provider") == "responses" else settings
    )


@pytest.fixture(params=["openai", "anthropic", "responses"])
def api(request):
    return request.param
