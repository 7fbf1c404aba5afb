"""One connection to an MCP server, through the official client."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from swarm.config.home import Home
from swarm.config.tools import McpServer, revealed
from swarm.core.errors import ToolError, Unavailable
from swarm.core.threads import in_own_thread
from swarm.features.mcp.oauth import Login
from swarm.features.mcp.results import output_of
from swarm.tools.registry import OutcomeUnknown, Output
from swarm.tools.signature import Arguments

_STDERR_BYTES = 16_384
_RESUBSCRIBE_SECONDS = 30
_SSE_IDLE_SECONDS = 365 * 86_400


class Connection:
    def __init__(self, settings: McpServer, folder: Path, home: Home) -> None:
        self.stderr_tail = b""  # the end of the server's standard error
        self._settings = settings
        self._folder = folder
        self._home = home
        self._client: Client | None = None
        self._recheck = asyncio.Event()
        self._scope = anyio.CancelScope()

    async def serve(self, listed: Callable[[list[types.Tool]], None]) -> None:
        """Stay connected until the server fails, or this is cancelled. Either way its process is reaped first."""
        # The client's clean-up withstands anyio's cancellation but not asyncio's.
        serving = asyncio.create_task(self._serve(listed))
        try:
            await asyncio.shield(serving)
        except asyncio.CancelledError:
            self._scope.cancel()
            await asyncio.gather(serving, return_exceptions=True)
            raise

    async def call(self, name: str, arguments: Arguments) -> Output:
        assert self._client is not None
        try:
            async with asyncio.timeout(self._settings.timeout):
                result = await self._client.call_tool(name, arguments)
        except TimeoutError:
            self._recheck.set()
            raise OutcomeUnknown(f"The MCP server ran past its `timeout` ({self._settings.timeout:g} s).") from None
        except OAuthError as error:
            self._recheck.set()
            raise ToolError(f"The MCP server did not accept swarm's login, so the call was not made: {error}") from None
        except MCPError as error:
            self._recheck.set()
            if isinstance(error, SessionNotFoundError) or isinstance(error.__cause__, httpx2.ConnectError):
                raise ToolError("The MCP server was away, and did not get this call. Try again shortly.") from None
            if error.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                raise ToolError(error.message) from None
            what = "went away" if isinstance(error, ConnectionClosedError) else "failed"
            raise OutcomeUnknown(f"The MCP server {what} during the call: {error.message}") from None
        output = await in_own_thread(output_of, result)
        if result.is_error:
            raise ToolError(output.text)
        return output

    def needs_login(self, error: Exception) -> bool:
        return ExceptionGroup("", [error]).subgroup(AuthorizationRequiredError) is not None

    async def _serve(self, listed: Callable[[list[types.Tool]], None]) -> None:
        """Listing the tools is also the health check. It is repeated after a failed call or a notification."""
        seconds = self._settings.start_timeout
        self._scope.deadline = anyio.current_time() + seconds
        with self._scope:
            transport = self._http() if self._settings.url else self._stdio()
            client = Client(transport, message_handler=self._notified, validate_tool_results=False, cache=None)
            async with client as self._client, anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client)
                while True:
                    self._recheck.clear()
                    listed(await self._list(client))
                    self._scope.deadline = float("inf")
                    await self._recheck.wait()
                    self._scope.deadline = anyio.current_time() + seconds
        raise Unavailable(f"it did not answer within its `start_timeout` ({seconds:g} s)")

    async def _listen(self, client: Client) -> None:
        """Since the protocol of 2026-07-28, a server tells of new tools only those who subscribe."""
        tools = client.server_capabilities.tools
        while tools and tools.list_changed:
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    self._recheck.set()  # for what has changed while nobody listened
                    async for _ in changes:
                        self._recheck.set()
            except ListenNotSupportedError:
                return
            except (MCPError, SubscriptionLost, TimeoutError):
                pass
            await anyio.sleep(_RESUBSCRIBE_SECONDS)

    async def _list(self, client: Client) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > self._settings.max_tools:
                raise Unavailable(f"it lists more than its `max_tools` ({self._settings.max_tools})")
            if not (cursor := page.next_cursor):
                return tools

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._recheck.set()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        assert self._settings.url is not None
        url, headers = self._settings.url.get_secret_value(), revealed(self._settings.headers)
        timeout = httpx2.Timeout(self._settings.start_timeout, read=None)
        auth = Login(self._settings, self._home).auth if self._settings.uses_oauth else None
        if self._settings.transport == "sse":
            async with (
                sse_client(url, headers, self._settings.start_timeout, _SSE_IDLE_SECONDS, auth=auth) as (read, write),
                self._watched(read) as receive,
            ):
                yield receive, write
            return
        async with (
            httpx2.AsyncClient(headers=headers, auth=auth, timeout=timeout) as http,
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        settings = self._settings
        env, cwd = revealed(settings.env), settings.cwd or self._folder
        program = StdioServerParameters(command=settings.command or "", args=settings.args, env=env, cwd=cwd)
        with self._stderr() as stderr:
            async with stdio_client(program, stderr) as (read, write), self._watched(read) as receive:
                yield receive, write

    @asynccontextmanager
    async def _watched(self, read: Any) -> AsyncIterator[Any]:
        """Messages pass through here, as the client does not tell when an idle server exits."""
        send, receive = anyio.create_memory_object_stream[Any]()

        async def forward() -> None:
            with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in read:
                    await send.send(message)
            self._recheck.set()

        forwarding = asyncio.create_task(forward())
        try:
            yield receive
        finally:
            forwarding.cancel()

    @contextmanager
    def _stderr(self) -> Iterator[TextIO]:
        """A pipe, so that nothing that the server prints reaches the log unmasked."""
        ours, theirs = os.pipe()
        os.set_blocking(ours, False)

        def read() -> None:
            with suppress(BlockingIOError):
                self.stderr_tail = (self.stderr_tail + os.read(ours, 65536))[-_STDERR_BYTES:]

        with os.fdopen(theirs, "w") as pipe:
            asyncio.get_running_loop().add_reader(ours, read)
            try:
                yield pipe
            finally:
                asyncio.get_running_loop().remove_reader(ours)
                read()
                os.close(ours)
