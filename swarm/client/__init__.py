"""The Python client."""

import asyncio
import base64
import json
import os
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, Self

from swarm.client.files import Attachable, attached
from swarm.config.home import Home, find_config, socket_address
from swarm.core.errors import ConfigError, Conflict, Refused, Unavailable, error_from
from swarm.core.files import File
from swarm.features import FEATURES

if TYPE_CHECKING:
    from datetime import datetime

    from swarm.client.remote import Remote
    from swarm.core.task import Budget, Result, Signalled, Task

_LONGEST_LINE = 1 << 30


class Disconnected(Unavailable):
    """The daemon went away in the middle of a request."""


class Client:
    """Submits and controls runs: through the daemon's socket, or straight in the store while the daemon is down.

    `home` and `config` default as they do for the `swarm` command. With `bus`, a `nats://` or `mqtt://` URL, it
    works through that broker instead, and needs nothing else on this machine.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        config: str | os.PathLike[str] | None = None,
        *,
        bus: str | None = None,
    ) -> None:
        self.home = Home(home)
        self._config = config
        self._bus = bus
        self._remote: Remote | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Let go of any connection."""
        if self._remote:
            await self._remote.close()

    async def submit(
        self,
        task: "str | Task",
        *,
        agent: str | None = None,
        session: str | None = None,
        id: str | None = None,
        budget: "Budget | dict[str, float] | None" = None,
        user: str | None = None,
        priority: int | None = None,
        not_before: "str | datetime | None" = None,
        deadline: "str | datetime | None" = None,
        attachments: Iterable[Attachable] | None = None,
        tools: list[str] | None = None,
        reply_to: str | None = None,
        output_schema: dict[str, Any] | None = None,
        traceparent: str | None = None,
        metadata: dict[str, Any] | None = None,
        tree: dict[str, float] | None = None,
    ) -> str:
        """Store a task, or a prompt, and give its id once it is on disk. Attachments are paths or `File`s."""
        fields: dict[str, Any] = {"prompt": task} if isinstance(task, str) else task.model_dump(exclude_none=True)
        given: dict[str, Any] = {"session": session, "id": id, "budget": budget and dict(budget), "user": user}
        given |= {"not_before": not_before and str(not_before), "deadline": deadline and str(deadline)}
        given |= {"tools": tools, "reply_to": reply_to, "output_schema": output_schema, "traceparent": traceparent}
        given |= {"priority": priority, "metadata": metadata, "tree": tree}
        fields |= {name: value for name, value in given.items() if value is not None}
        if attachments or "attachments" in fields:
            fields |= await asyncio.to_thread(attached, attachments or fields["attachments"])
        return str((await self.call("submit", task=fields, agent=agent))["id"])

    async def run(self, task: "str | Task", *, timeout: float | None = None, **options: Any) -> "Result":
        """`submit`, then `wait`."""
        return await self.wait(await self.submit(task, **options), timeout=timeout)

    async def wait(self, id: str, timeout: float | None = None) -> "Result":
        """The run's result once it has ended, across restarts of the daemon. Raises `TimeoutError`."""
        result = _result(await self.outcome(id, timeout))
        if not result.final:
            raise TimeoutError(f"Run {id} is still {result.status} after {timeout:g} s.")
        return result

    async def show(self, id: str) -> "Result":
        return _result(await self.call("show", id=id))

    async def runs(
        self,
        limit: int = 50,
        *,
        agent: str | None = None,
        status: str | None = None,
        user: str | None = None,
        top_level: bool = False,
        before: str | None = None,
    ) -> "list[Result]":
        """Runs, newest first. `before` is the last id of the previous page."""
        filters = {"agent": agent, "status": status, "user": user, "top_level": top_level, "before": before}
        found = await self.call("runs", limit=limit, **{name: value for name, value in filters.items() if value})
        return [_result(each) for each in found]

    async def events(self, id: str, after: int = 0) -> AsyncGenerator[dict[str, Any], None]:
        """The events of a run and those below it, from the start or `after` an event's `position`, then its result."""
        async with aclosing(self.stream("web.follow", id=id, after=after)) as events:
            async for event in events:
                if event:
                    yield event

    async def cancel(self, id: str, reason: str = "cancelled") -> "Result":
        """Stop a run and all below it."""
        return _result(await self.call("cancel", id=id, reason=reason))

    async def resume(self, id: str, iterations: int | None = None) -> "Result":
        """Continue an exhausted or failed top-level run with a fresh allowance."""
        return _result(await self.call("resume", id=id, iterations=iterations))

    async def steer(self, id: str, text: str, attachments: Iterable[Attachable] | None = None) -> "Result":
        """Put a message before the run's next turn. Raises `Refused` if it comes too late."""
        files = await asyncio.to_thread(attached, attachments) if attachments else {}
        return _result(await self.call("steer", id=id, text=text, **files))

    async def signal(self, id: str, name: str, data: Any = None, *, signal_id: str | None = None) -> "Signalled":
        """Send JSON to a run that waits for `name`, or will. A known `signal_id` counts once, as a `duplicate`."""
        from swarm.core.task import Signalled

        return Signalled(**await self.call("waits.signal", id=id, name=name, data=data, signal_id=signal_id))

    async def fork(
        self,
        id: str,
        iteration: int | None = None,
        *,
        new_id: str | None = None,
        model: str | None = None,
        message: str | None = None,
    ) -> str:
        """Start a run from what an iteration saw, and give its id. Files and memory are not rewound."""
        fields = {"iteration": iteration, "new_id": new_id, "model": model, "message": message}
        return str((await self.call("forks.fork", id=id, **fields))["id"])

    async def file(self, id: str, name: str) -> File:
        """One of the `files` in a run's result."""
        first = page = await self.call("files.read", id=id, name=name)
        data = bytearray(base64.b64decode(page["data"]))
        while len(data) < first["size"]:
            page = await self.call("files.read", id=id, name=name, offset=len(data))
            if page["sha256"] != first["sha256"] or not page["data"]:
                raise Conflict(f"{name} changed while it was fetched. Ask again.")
            data += base64.b64decode(page["data"])
        return File(name, bytes(data), first["media_type"])

    async def approvals(self, run: str | None = None) -> list[dict[str, Any]]:
        """The requests that wait for a person: all, or those of a run and the runs below it."""
        return list(await self.call("approvals.list", id=run))

    async def approve(
        self, id: str, *, by: str | None = None, reason: str | None = None, grant: str | None = None
    ) -> dict[str, Any]:
        """Let a waiting call run. `id` is a request's, or that of a run with only one."""
        standing = {"grant": grant} if grant else {}  # `session` or `always`
        return dict(await self.call("approvals.approve", id=id, by=by, reason=reason, **standing))

    async def grants(self) -> list[dict[str, Any]]:
        """The standing approvals."""
        return list(await self.call("approvals.grants"))

    async def revoke(self, id: str) -> dict[str, Any]:
        return dict(await self.call("approvals.revoke", id=id))

    async def deny(self, id: str, *, by: str | None = None, reason: str | None = None) -> dict[str, Any]:
        return dict(await self.call("approvals.deny", id=id, by=by, reason=reason))

    async def answer(self, id: str, text: str, *, by: str | None = None) -> dict[str, Any]:
        """Answer an agent's question."""
        return dict(await self.call("approvals.answer", id=id, text=text, by=by))

    async def health(self) -> str:
        """`ok`, `stopping` or `store unavailable`. Raises `Unavailable` if no daemon is running."""
        return str(await self.call("web.health"))

    async def readiness(self) -> dict[str, bool]:
        """The checks of whether the daemon gets tasks and can start them."""
        return dict(await self.call("web.readiness"))

    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return str(await self.call("observe.metrics"))

    # What follows serves the `swarm` command, and is internal.

    async def outcome(self, id: str, timeout: float | None) -> dict[str, Any]:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            try:
                left = max(0, deadline - time.monotonic())
                turn = left if self._remote else min(left, 30)  # only a first connection to a broker may fail
                result: dict[str, Any] | None = await self.call("wait", id=id, timeout=turn)
            except Disconnected:
                continue
            is_late = time.monotonic() >= deadline
            if result and (is_late or result["status"] not in ("queued", "running", "waiting")):
                return result
            if is_late:
                raise TimeoutError(f"No daemon has reported on run {id} within {timeout:g} s.")

    async def call(self, op: str, **fields: Any) -> Any:
        """The one answer of an operation."""
        (value,) = [value async for value in self.stream(op, **fields)]
        return value

    async def stream(self, op: str, **fields: Any) -> AsyncGenerator[Any, None]:
        if not (self._bus or self._remote) and (connection := await self.connect()):
            source = _request(*connection, {"op": op, **fields})
        elif remote := self._remote or self._find_remote():
            source = remote.stream(op, fields)
        else:
            source = self._without_daemon(op, fields)
        async with aclosing(source):
            async for value in source:
                yield value

    async def is_up(self) -> bool:
        """Whether a daemon listens at the socket."""
        if connection := await self.connect():
            connection[1].close()
        return connection is not None

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter] | None:
        """A connection to the daemon, if it is up."""
        try:
            with socket_address(self.home.socket) as address:
                return await asyncio.open_unix_connection(address, limit=_LONGEST_LINE)
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            return None
        except PermissionError:
            raise ConfigError(
                f"You may not use {self.home.socket}. Run as the daemon's user, or in its group."
            ) from None

    def _find_remote(self) -> "Remote | None":
        """The broker that was given. On a machine with no store and no agents, `SWARM_BUS` or the `bus` key will do."""
        if not self._bus and self.home.database.exists():
            return None
        from swarm.config.document import Document, read_document

        document = Document(None) if self._bus else read_document(find_config(self._config))
        url = self._bus or os.environ.get("SWARM_BUS")
        if set(document.data) - {"bus"} or not (url or document.data):
            return None
        from swarm.client.remote import Remote
        from swarm.config.broker import broker_of

        if (broker := broker_of(document, url)).url or self._bus:
            self._remote = Remote(broker)
        return self._remote

    async def _without_daemon(self, op: str, fields: dict[str, Any]) -> AsyncGenerator[Any, None]:
        from swarm.daemon.ops import perform
        from swarm.daemon.ops.context import open_context

        async with (
            open_context(find_config(self._config), self.home, FEATURES) as context,
            aclosing(perform(context, op, fields)) as work,
        ):
            async for value in work:
                yield value


async def _request(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: dict[str, Any]
) -> AsyncGenerator[Any, None]:
    try:
        writer.write(_line(request))
        while (line := await reader.readline()).endswith(b"\n"):
            answer = json.loads(line)
            if "error" in answer:
                raise error_from(answer["error"], answer["message"])
            if "done" in answer:
                return
            yield answer["value"]
    except ConnectionError:
        pass
    finally:
        writer.close()
    raise Disconnected("The daemon went away before it answered. It is safe to ask again; give a task the same id.")


def _line(request: dict[str, Any]) -> bytes:
    try:
        return json.dumps(request, ensure_ascii=False).encode(errors="replace") + b"\n"
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused(f"The request is not JSON: {error}.") from None


def _result(fields: dict[str, Any]) -> "Result":
    from swarm.core.task import Result

    return Result.model_validate(fields)
