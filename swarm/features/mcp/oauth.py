"""OAuth for hosted servers. The SDK does each step, and a command and the daemon share its store of tokens."""

import threading
import webbrowser
from collections.abc import Callable

import httpx2
from mcp.client import oauth

from swarm.config.home import Home
from swarm.config.tools import McpServer, OAuth, revealed
from swarm.core.errors import SwarmError

_PROBE = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


class Login:
    def __init__(self, settings: McpServer, home: Home) -> None:
        assert settings.url is not None
        self._settings, self._url = settings, settings.url.get_secret_value()
        store = oauth.FileOAuthStore(home.path / "oauth", encryption_key=None)
        app = oauth.OAuthApp("swarm", store=store, server_settings={self._url: _settings_of(settings.oauth or OAuth())})
        self.auth = app.auth(self._url, user_id="swarm")
        """It never opens a browser: a request that needs a login raises `AuthorizationRequiredError`."""

    async def log_in(self, show: Callable[[str], None], *, browse: bool) -> None:
        async def open_url(url: str) -> None:
            show(url)
            if browse:  # some browsers return only when they are closed
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

        try:
            await oauth.authorize_in_browser(self.auth, await self._challenge(), open_url=open_url)
        except oauth.PreRegistrationRequiredError as error:
            how = f"Register swarm there, and give `oauth` its client_id, a redirect_uri and `issuer: {error.issuer}`"
            raise SwarmError(f"This server's clients cannot register by themselves. {how}.") from None
        except (oauth.OAuthError, httpx2.HTTPError) as error:
            raise SwarmError(f"The login failed: {str(error).rstrip('.') or type(error).__name__}.") from None

    async def log_out(self) -> bool:
        """Whether the server has revoked the tokens too."""
        try:
            return await self.auth.delete_tokens()
        except oauth.OAuthError as error:
            raise SwarmError(f"The tokens could not be removed: {error}") from None

    async def _challenge(self) -> oauth.Challenge | None:
        """A server's refusal may be all that says where to log in, and for which scopes."""
        headers = revealed(self._settings.headers) | {"Accept": "application/json, text/event-stream"}
        async with httpx2.AsyncClient(headers=headers, timeout=self._settings.start_timeout) as http:
            return oauth.Challenge.from_response(await http.post(self._url, json=_PROBE), self._url)


def _settings_of(given: OAuth) -> oauth.ServerSettings:
    client = None
    if given.client_id and given.issuer:
        secret = given.client_secret.get_secret_value() if given.client_secret else None
        client = oauth.RegisteredClient(issuer=given.issuer, client_id=given.client_id, client_secret=secret)
    return oauth.ServerSettings(
        client=client,
        issuer=None if client else given.issuer,
        scopes=given.scopes,
        redirect_uri=given.redirect_uri,
        allow_fixed_redirect_uri=bool(given.issuer and given.redirect_uri),  # only one issuer can answer there
    )
