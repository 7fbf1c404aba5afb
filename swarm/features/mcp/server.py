"""A configured MCP server, as tools."""

import asyncio
import hashlib
import re
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from swarm.config.home import Home
from swarm.config.root import Config
from swarm.core.errors import ToolError, Unavailable
from swarm.core.text import Json, Masker, fits, valid
from swarm.tools.arguments import coerced
from swarm.tools.context import Context
from swarm.tools.registry import Output, Tool, cached
from swarm.tools.schemas import acceptable
from swarm.tools.signature import Arguments, BadArguments, parse_arguments

if TYPE_CHECKING:
    import mcp_types

    from swarm.features.mcp.wire import Connection

_LONGEST_NAME = 64


class Server:
    """While it is down it keeps the tools that it last listed, so that prompts stay the same."""

    def __init__(self, name: str, config: Config, home: Home) -> None:
        self.name, self._home = name, home
        self.settings = config.mcp[name]
        self.tools: dict[str, Tool] = {}
        self.trouble: str | None = None
        self.tried = asyncio.Event()  # its first start has succeeded or failed
        self._folder = config.document.folder or Path.cwd()
        self._mask = Masker(config.secrets())
        self._connection: Connection | None = None
        self._listing: list[mcp_types.Tool] = []

    async def serve(self) -> None:
        """Connect, and raise `Unavailable` when that fails or the connection is lost."""
        connection = None
        try:
            wire = await asyncio.to_thread(import_module, "swarm.features.mcp.wire")
            connection = wire.Connection(self.settings, self._folder, self._home)
            await connection.serve(partial(self._listed, connection))
        except Exception as error:
            said = self._mask(connection.stderr_tail.decode(errors="replace")).strip() if connection else ""
            is_locked = connection and connection.needs_login(error)
            cause = f"it needs a login: run `swarm mcp login {self.name}`" if is_locked else _cause(error)
            self.trouble = self._mask(cause) + (f". It said: {said[-500:]!r}" if said else "")
            raise Unavailable(f"{self.trouble}.") from None
        finally:
            self._connection = None
            self.tried.set()

    def _listed(self, connection: "Connection", listing: "list[mcp_types.Tool]") -> None:
        if listing != self._listing:
            tools = {each.name: self._tool(each) for each in listing if self._wanted(each.name)}
            self._listing, self.tools = listing, {tool.name: tool for _, tool in sorted(tools.items())}
        self._connection, self.trouble = connection, None
        self.tried.set()

    def _wanted(self, name: str) -> bool:
        include, exclude = self.settings.include, self.settings.exclude
        return any(fits(each, name) for each in include) and not any(fits(each, name) for each in exclude)

    def _tool(self, listed: "mcp_types.Tool") -> Tool:
        async def call(_: Context, arguments: Arguments) -> Output:
            if self._connection is None:
                why = self.trouble or "it was stopped"
                raise ToolError(f"The MCP server {self.name} is down, so the call was not made: {why}.")
            return await self._connection.call(listed.name, arguments)

        reads = bool(self.settings.trust_read_only and listed.annotations and listed.annotations.read_only_hint)
        schema = acceptable(listed.input_schema)
        about = self._mask(valid(listed.description or listed.title or listed.name))
        name, validate = tool_name(self.name, listed.name), partial(_validate, schema)
        tool = Tool(name, about, schema, validate, call, "read_only" if reads else "unsafe", self.name, reads)
        tool = replace(tool, untrusted=(f"mcp:{self.name}",))
        return cached(tool, self.settings.cache) if reads and self.settings.cache else tool


def tool_name(server: str, tool: str) -> str:
    """A name that every provider accepts. One that had to change ends in a digest, and so stays unique and stable."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole := f"{server}__{tool}")
    if plain == whole and len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{hashlib.sha256(whole.encode(errors='replace')).hexdigest()[:8]}"


def _validate(schema: Json, text: str) -> Arguments:
    """The server checks the rest: a pattern in its schema could stall the daemon."""
    arguments = coerced(parse_arguments(text), schema)
    # Servers that use zod list an argument as required though it has a default.
    properties, required = schema.get("properties") or {}, schema.get("required") or ()
    defaults = {
        name: each["default"] for name, each in properties.items() if isinstance(each, dict) and "default" in each
    }
    arguments = {name: defaults[name] for name in required if name in defaults} | arguments
    if missing := [name for name in required if name not in arguments]:
        raise BadArguments(f"These are required: {', '.join(missing)}.")
    return arguments


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).rstrip(".")
