"""MCP over standard input and output, with the rights of whoever may use the daemon's socket."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import orjson

from swarm.client import Client
from swarm.config.web import Right
from swarm.core.errors import Unavailable
from swarm.core.text import Json
from swarm.core.threads import in_own_thread
from swarm.features.http import jsonrpc
from swarm.features.mcp.serving.link import Link
from swarm.features.mcp.serving.methods import Responder

_RECONNECT_SECONDS = 0.5
_LAST_SECONDS = 10  # for what is under way when the input ends


@dataclass(frozen=True, slots=True)
class SocketLink:
    client: Client
    approves: bool
    address: str = ""
    most_bytes: int = sys.maxsize

    def may(self, right: Right) -> bool:
        return True

    async def ask(self, operation: str, fields: Json) -> Any:
        by = {"by": "swarm mcp"} if operation.startswith("approvals.") else {}
        return await self.client.call(operation, **fields, **by)

    async def submit(self, agent: str, task: Json) -> str:
        if not await self.client.is_up():
            raise Unavailable(f"No daemon is running on {self.client.home.path}. Start one with `swarm serve`.")
        return str((await self.ask("submit", {"agent": agent, "task": task}))["id"])

    async def watch(self, run: str) -> AsyncGenerator[Json | None, None]:
        """It outlasts the daemon's restarts."""
        while True:
            try:
                async with aclosing(self.client.stream("web.watch", id=run)) as events:
                    async for event in events:
                        yield event
                return
            except Unavailable:
                await asyncio.sleep(_RECONNECT_SECONDS)
                while not await self.client.is_up():
                    await asyncio.sleep(_RECONNECT_SECONDS)


async def serve(link: Link) -> None:
    """Until the input ends. The runs that are under way then go on."""
    calls: dict[str, tuple[Responder, asyncio.Task[None]]] = {}
    while line := await in_own_thread(sys.stdin.buffer.readline):
        calls = {id: call for id, call in calls.items() if not call[1].done()}
        if not line.strip():
            continue
        try:
            request = jsonrpc.read_request(line)
        except jsonrpc.RpcError as error:
            _write(jsonrpc.failure(None, error))
            continue
        if request.id is not None:
            responder = Responder(link, request)
            calls[repr(request.id)] = responder, asyncio.create_task(_respond(responder))
        elif request.method == "notifications/cancelled" and (call := calls.get(repr(request.params.get("requestId")))):
            call[1].cancel()
            await call[0].cancel()
    if calls:
        await asyncio.wait([task for _, task in calls.values()], timeout=_LAST_SECONDS)


async def _respond(responder: Responder) -> None:
    async with aclosing(responder.messages()) as messages:
        async for message in messages:
            if message:
                _write(message)


def _write(message: Json) -> None:
    sys.stdout.buffer.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()
