"""The answer to one request, in the stateless revision of MCP or in one with the older handshake."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from pydantic import Field

from swarm.core.errors import NotFound, Refused, SwarmError, suggest
from swarm.core.task import trace_of
from swarm.core.text import Json
from swarm.core.version import VERSION
from swarm.daemon import logs
from swarm.features.http.access import Rejected
from swarm.features.http.jsonrpc import INVALID_PARAMS, NO_METHOD, Params, Request, RpcError, failure, read_params
from swarm.features.http.telling import progress_in
from swarm.features.mcp.serving import tasks, tools
from swarm.features.mcp.serving.link import Link

STATELESS = "2026-07-28"
HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
HEADER_MISMATCH, MISSING_CAPABILITY, UNKNOWN_VERSION = -32020, -32021, -32022
_META = "io.modelcontextprotocol/"
_SERVER = {"name": "swarm", "version": VERSION}
_FRESH = {"ttlMs": 0, "cacheScope": "private"}  # a reload may change the agents, and each token has its own


class _Call(Params):
    name: str
    arguments: Json | None = None
    request_state: str | None = None
    input_responses: dict[str, tasks.Response] = Field(default_factory=dict)


class _OfTask(Params):
    task_id: str
    input_responses: dict[str, tasks.Response] = Field(default_factory=dict)


def unknown_version(version: object) -> RpcError:
    data = {"supported": [STATELESS, *HANDSHAKES], "requested": str(version)[:100]}
    return RpcError(UNKNOWN_VERSION, f"Unsupported protocol version. Use {STATELESS}, or `initialize`.", data)


class Responder:
    def __init__(self, link: Link, request: Request) -> None:
        self.run: str | None = None  # that this request is for, and that ends if it is cancelled
        self._link, self._request = link, request
        self._meta: Json = meta if isinstance(meta := request.params.get("_meta"), dict) else {}
        self.version = self._meta.get(f"{_META}protocolVersion")  # `None` after a handshake
        self._messages: asyncio.Queue[Json | None] = asyncio.Queue()
        self._steps = 0

    async def messages(self) -> AsyncGenerator[Json | None, None]:
        """Keep-alives as `None`, notifications, and last the response."""
        work = asyncio.create_task(self._respond())
        try:
            while not (message := await self._messages.get()) or "id" not in message:
                yield message
            self.run = None
            yield message
        finally:
            work.cancel()

    async def cancel(self) -> None:
        if self.run:
            with suppress(SwarmError):
                await self._link.ask("cancel", {"id": self.run, "reason": "its MCP client cancelled the call"})

    async def _respond(self) -> None:
        request = self._request
        try:
            result = await self._result(request.method, request.params)
            response = request.result({"resultType": "complete"} | result if self.version else result)
        except Exception as error:
            response = failure(request.id, logs.reportable(error, f"MCP's {request.method[:100]} raised."))
        self._messages.put_nowait(response)

    async def _result(self, method: str, params: Json) -> Json:
        if self.version not in (None, STATELESS):
            raise unknown_version(self.version)
        if self.version and not isinstance(self._meta.get(f"{_META}clientCapabilities"), dict):
            raise RpcError(INVALID_PARAMS, f"_meta needs {_META}clientCapabilities.")
        match method, bool(self.version):
            case "initialize", False:
                version = wanted if (wanted := params.get("protocolVersion")) in HANDSHAKES else HANDSHAKES[0]
                return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": _SERVER}
            case "ping", False:
                return {}
            case "server/discover", True:
                capabilities: Json = {"tools": {}, "extensions": {tasks.EXTENSION: {}}}
                about = {"supportedVersions": [STATELESS, *HANDSHAKES], "_meta": {f"{_META}serverInfo": _SERVER}}
                return about | {"capabilities": capabilities} | _FRESH
            case "tools/list", is_stateless:
                listed = tools.listing(self._link, await self._link.ask("web.agents", {}))
                return {"tools": listed} | (_FRESH if is_stateless else {})
            case "tools/call", _:
                return await self._call(read_params(_Call, params))
            case "tasks/get" | "tasks/update" | "tasks/cancel", True:
                return await self._on_task(method, read_params(_OfTask, params))
        raise RpcError(NO_METHOD, f"There is no method {method[:100]!r} in this revision.")

    def _client_has(self, name: str, *, under: str | None = None) -> bool:
        listed = self._meta.get(f"{_META}clientCapabilities") if self.version else None
        listed = listed.get(under) if listed and under else listed
        return isinstance(listed, dict) and name in listed

    def _require(self, is_allowed: bool, right: str) -> None:
        if not is_allowed:
            raise Rejected(403, "forbidden", f"This connection may not do that: it would need the right {right}.")

    async def _on_task(self, method: str, params: _OfTask) -> Json:
        link = self._link
        if not self._client_has(tasks.EXTENSION, under="extensions"):
            needed: Json = {"requiredCapabilities": {"extensions": {tasks.EXTENSION: {}}}}
            raise RpcError(MISSING_CAPABILITY, f"Declare the extension {tasks.EXTENSION}.", needed)
        self._require(link.may("read"), "read")
        state = await link.ask("web.state", {"id": params.task_id})
        if method == "tasks/get":
            return await tasks.detailed(link, state)
        if method == "tasks/update":
            self._require(tools.may_reply(link, state), "approve")
            await tasks.settle(link, state, params.input_responses)
        else:
            self._require(link.may("control"), "control")
            await link.ask("cancel", {"id": state["id"]})
        return {}

    async def _call(self, call: _Call) -> Json:
        """What the host's model can put right is a result with `isError`, which it gets to see."""
        agents = {each["name"]: each for each in await self._link.ask("web.agents", {})}
        if call.name not in (*agents, *tools.PLAIN):
            offered = [each["name"] for each in tools.listing(self._link, list(agents.values()))]
            raise Refused(f"There is no tool {call.name[:200]!r}. {suggest(call.name, offered)}")
        try:
            if call.name in agents:
                return await self._call_agent(agents[call.name], call)
            kind, right = tools.PLAIN[call.name]
            self._require(self._link.may(right), right)
            return await self._call_plain(read_params(kind, call.arguments or {}))
        except SwarmError as error:
            return tools.text_result(str(error), is_error=True)

    async def _call_agent(self, agent: Json, call: _Call) -> Json:
        link = self._link
        if call.request_state:  # a run's id, which any caller can write
            self._require(link.may("read"), "read")
            await tasks.settle(link, await link.ask("web.state", {"id": call.request_state}), call.input_responses)
        run = call.request_state or await self._submit(agent["name"], read_params(tools.Prompt, call.arguments or {}))
        if self._client_has(tasks.EXTENSION, under="extensions") and link.may("read"):
            return tasks.task_of(link, await link.ask("web.state", {"id": run})) | {"resultType": "task"}
        self.run = run if link.may("control") or not call.request_state else None
        state = await self._outcome(run)
        if self._client_has("elicitation") and link.may("read") and (forms := tasks.forms_for(link, state)):
            return {"resultType": "input_required", "inputRequests": forms, "requestState": run}
        result = await tools.result_of(link, state)
        if state["requests"] or (tools.has_output_schema(agent) and "structuredContent" not in result):
            result["isError"] = True  # it is not the answer, and clients refuse a success that lacks its schema
        return result

    async def _call_plain(self, arguments: Params) -> Json:
        link = self._link
        match arguments:
            case tools.Start():
                run = await self._submit(arguments.agent, arguments)
                started = tools.text_result(f"Started run {run}. Get its result with swarm_wait.")
                return started | {"structuredContent": {"id": run}}
            case tools.Wait(id=run):
                with suppress(TimeoutError):
                    async with asyncio.timeout(arguments.seconds):
                        await self._outcome(run)
                return await tools.result_of(link, await link.ask("web.state", {"id": run}))
            case tools.Answer(id=id, approve=None):
                await self._require_reply(id)
                request = await link.ask("approvals.answer", {"id": id, "text": arguments.text})
            case tools.Answer(id=id, approve=approve):
                if approve:
                    tools.require_approving(link)
                await self._require_reply(id)
                verb = "approvals.approve" if approve else "approvals.deny"
                request = await link.ask(verb, {"id": id, "reason": arguments.text})
            case _:
                assert isinstance(arguments, tools.Cancel)
                result = await link.ask("cancel", {"id": arguments.id})
                return tools.text_result(f"Run {result['id']} is {result['status']}.")
        return tools.text_result(
            f"It is {request['outcome']}. Get the result of run {request['root']} with swarm_wait."
        )

    async def _require_reply(self, id: str) -> None:
        """`id` is a request's, or a run's."""
        if not (link := self._link).may("approve"):
            run = next((each["root"] for each in await link.ask("approvals.list", {}) if each["id"] == id), id)
            try:
                state = await link.ask("web.state", {"id": run})
            except NotFound:
                raise NotFound(f"There is no open request {id[:200]!r}.") from None
            self._require(tools.may_reply(link, state), "approve")

    async def _submit(self, agent: str, given: tools.Prompt) -> str:
        task = {"prompt": given.prompt, "session": given.session or None, "id": given.id or None}
        return await self._link.submit(agent, task | trace_of(self._meta.get("traceparent")))

    async def _outcome(self, run: str) -> Json:
        """The run's state once it has ended, or needs a person."""
        state: Json = {}
        token = self._meta.get("progressToken") if self._link.may("read") else None
        async with aclosing(self._link.watch(run)) as events:
            async for event in events:
                if event is None:
                    self._messages.put_nowait(None)
                elif event["type"] == "state" and (state := event["state"])["requests"]:
                    break
                elif token is not None and (line := progress_in(event)):
                    self._steps += 1
                    params = {"progressToken": token, "progress": self._steps, "message": line}
                    self._messages.put_nowait({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
        return state
