"""Logging in to a server that the SDK's own authorization server guards."""

import secrets
import threading
import time
from urllib.request import urlopen

import pytest
import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from swarm.config.tools import McpServer
from tests.support.model import call, say
from tests.support.waiting import eventually, free_port


class Issuer:
    """Lets everybody in. A refresh token is good once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.issued = {}, {}, {}, {}, []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        fields = params.model_dump(exclude={"state", "scopes"}) | {"scopes": [], "expires_at": time.time() + 60}
        self.codes["c1"] = provider.AuthorizationCode(code="c1", client_id=client.client_id, **fields)
        return provider.construct_redirect_uri(str(params.redirect_uri), code="c1", state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        fields = {"client_id": client.client_id, "scopes": [], "resource": authorization_code.resource}
        self.access[access] = provider.AccessToken(token=access, **fields)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **fields)
        self.issued.append(access)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return await self.exchange_authorization_code(client, refresh_token)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()


@pytest.fixture
def issuer():
    port, issuer = free_port(), Issuer()
    issuer.url = f"http://127.0.0.1:{port}/mcp"
    auth = AuthSettings(
        issuer_url=f"http://127.0.0.1:{port}",
        resource_server_url=issuer.url,
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
    )
    hosted = MCPServer("hosted", auth_server_provider=issuer, auth=auth)
    hosted.tool(name="greet")(lambda: "hello")
    config = uvicorn.Config(hosted.streamable_http_app(), port=port, log_config=None, timeout_graceful_shutdown=1)
    thread = threading.Thread(target=(server := uvicorn.Server(config)).run, daemon=True)
    thread.start()
    eventually(lambda: server.started)
    yield issuer
    server.should_exit = True
    thread.join()


@pytest.mark.slow
def test_a_login_is_kept_private_refreshed_and_removed(site, model, issuer):
    model.on("go", call("wiki__greet"), say("done"))
    site.configure({"tools": [], "mcp": "wiki"}, mcp={"wiki": {"url": issuer.url}})
    site.start()

    def is_locked():
        return "swarm mcp login wiki" in str(site.ask("daemon.status"))

    def greeting():
        site.run("go")
        return model.requests[-1].results[0]

    eventually(is_locked)
    login = site.spawn("mcp", "login", "wiki", "--no-open")
    with urlopen(login.stdout.readline().strip()) as page:
        assert page.status == 200
    assert login.wait(60) == 0, login.stderr.read()
    eventually(lambda: not is_locked(), timeout=90)
    assert greeting() == "hello" and len(issuer.issued) == 1
    issuer.access.clear()
    assert greeting() == "hello" and len(issuer.issued) == 2
    holders = [
        path for path in site.home.path.rglob("*") if path.is_file() and issuer.issued[1].encode() in path.read_bytes()
    ]
    assert holders and all(path.parent.name == "oauth" and not path.stat().st_mode & 0o077 for path in holders)
    assert "revoked them" in site.cli("mcp", "logout", "wiki").stderr
    assert "the call was not made" in greeting()
    eventually(is_locked)


def test_a_server_that_cannot_have_a_login_is_named(site):
    site.configure(mcp={"time": {"command": "true"}})
    assert "mcp.time has no login" in site.cli("mcp", "login", "time", code=2).stderr
    assert "Did you mean 'time'" in site.cli("mcp", "login", "tiem", code=2).stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"url": "https://ann:secret@example.org/mcp"},
        {"url": "https://example.org/mcp", "headers": {"X-Key": "secret"}},
        {"url": "http://localhost.example.org/mcp"},
    ],
)
def test_a_server_with_a_key_or_without_tls_is_reached_as_it_is_configured(keys):
    assert not McpServer.model_validate(keys).uses_oauth
