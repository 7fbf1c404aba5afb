"""The HTTP server, and webhooks in both directions."""

import logging
import os
from collections.abc import Iterator
from functools import partial
from ipaddress import ip_address
from typing import TYPE_CHECKING

from swarm.config.document import Key
from swarm.config.root import Config
from swarm.config.web import Http
from swarm.core.errors import ConfigError, Refused
from swarm.daemon import logs
from swarm.daemon.checks import check_targets
from swarm.daemon.intake import choose_agent
from swarm.daemon.node import Node
from swarm.daemon.ops.context import OpContext
from swarm.daemon.relay import unless_silent
from swarm.daemon.wiring import Wiring
from swarm.store.outbox import OutboxMessage
from swarm.tools.registry import Toolbox

if TYPE_CHECKING:
    from swarm.features.http.server import Server

log = logging.getLogger(__name__)

_SHORTEST_GOOD_SECRET = 16


def check(config: Config, toolbox: Toolbox) -> Iterator[str]:
    for name, hook in config.webhooks.incoming.items():
        yield from check_targets(config, ("webhooks", "incoming", name, "deliver"), hook.deliver)
        _require_agent(config, ("webhooks", "incoming", name, "agent"), hook.agent)
    if config.http:
        secrets = {f"webhooks.incoming.{name}.secret": hook.secret for name, hook in config.webhooks.incoming.items()}
        for name, token in config.http.all_tokens.items():
            secrets[f"http.tokens.{name}.token" if name else "http.token"] = token.token
            for agent in token.agents or ():
                _require_agent(config, ("http", "tokens", name, "agents"), agent)
        for name, secret in secrets.items():
            if len(secret) < _SHORTEST_GOOD_SECRET:
                yield f"{name} is short enough to guess. Make one with `openssl rand -hex 32`."
        if not _is_loopback(config.http.host):
            yield "http.listen is open to other machines, and the token travels unencrypted. Put a TLS proxy in front."


def _require_agent(config: Config, key: Key, name: str | None) -> None:
    try:
        choose_agent(list(config.agents), name)
    except Refused as error:
        raise config.document.error(key, str(error)) from None


async def start(node: Node) -> None:
    if node.serving:
        port = _Port(node)
        node.exits.push_async_callback(port.close)
        await node.follow_config(port.apply)


class _Port:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._server: Server | None = None

    async def apply(self) -> None:
        config, server = self._node.config, self._server
        if config.webhooks.outgoing:
            self._node.relay("webhook", unless_silent(partial(_send, self._node)))
        if server and config.http and server.shared.settings.listen == config.http.listen:
            server.shared.settings, server.shared.webhooks = config.http, config.webhooks
            return
        await self.close()
        try:
            if config.http:
                await self._open(config.http)
        except ConfigError:
            if server and config.http:  # stay within reach at the old address
                await self._open(config.http.model_copy(update={"listen": server.shared.settings.listen}))
            raise

    async def close(self) -> None:
        if server := self._server:
            self._server = None
            del self._node.parts["http"]
            await server.close()

    async def _open(self, settings: Http) -> None:
        from swarm.features.http.bounds import perform
        from swarm.features.http.exchange import Shared
        from swarm.features.http.server import Server

        node = self._node
        shared = Shared(settings, node.config.webhooks, partial(perform, OpContext.of(node)), logs.masked)
        server = Server(shared, node.features)
        try:
            await server.open()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            problem = f"cannot listen on {settings.listen}: {os.strerror(number) if number > 0 else error}"
            raise node.config.document.error(("http", "listen"), f"{problem}. Choose another address") from None
        node.parts["http"] = self._server = server
        log.info("Listening on http://%s.", settings.listen)


async def _send(node: Node, message: OutboxMessage) -> None:
    from swarm.features.http.outgoing import send

    await send(node.config.webhooks.outgoing.get(message.address), message)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


WIRING = Wiring(check=check, start=start)
