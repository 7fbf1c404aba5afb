"""What the server needs of the daemon, whichever way a host reaches it."""

from collections.abc import AsyncGenerator
from typing import Any, Protocol

from swarm.config.web import Right
from swarm.core.text import Json


class Link(Protocol):
    def may(self, right: Right) -> bool: ...

    @property
    def approves(self) -> bool: ...

    @property
    def address(self) -> str:
        """What comes before the path in a link."""

    @property
    def most_bytes(self) -> int:
        """Of one result, as JSON."""

    async def ask(self, operation: str, fields: Json) -> Any: ...

    async def submit(self, agent: str, task: Json) -> str: ...

    def watch(self, run: str) -> AsyncGenerator[Json | None, None]:
        """The events of the operation `web.watch`."""
