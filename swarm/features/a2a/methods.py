"""A2A's methods, for one request to one agent. Each gives its result, or a stream of them."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass

from swarm.config.web import Right
from swarm.core.files import MOST_FILES
from swarm.core.task import FINAL, trace_of
from swarm.core.text import Json
from swarm.features.a2a import wire
from swarm.features.http.exchange import Exchange
from swarm.features.http.jsonrpc import NO_METHOD, RpcError, read_params
from swarm.features.http.telling import INLINE_BYTES, progress_in

Stream = AsyncGenerator[Json | None, None]


@dataclass(frozen=True, slots=True)
class Methods:
    exchange: Exchange
    agent: str

    async def call(self, method: str, params: Json) -> Json | Stream:
        match method:
            case "SendMessage" | "SendStreamingMessage":
                return await self._send(read_params(wire.Send, params), is_stream=method != "SendMessage")
            case "GetTask":
                self._require("read")
                wanted = read_params(wire.OfTask, params)
                return await self._task(await self._state(wanted.id), wanted.history_length)
            case "ListTasks":
                self._require("read")
                return await self._list(read_params(wire.Listing, params))
            case "CancelTask":
                self._require("control")
                return await self._cancel(read_params(wire.OfTask, params).id)
            case "SubscribeToTask":
                self._require("read")
                if (state := await self._state(read_params(wire.OfTask, params).id))["status"] in FINAL:
                    raise wire.error("UNSUPPORTED_OPERATION", f"Task {state['id']} has ended. Use GetTask.")
                return self._stream(state, None, stops_at_question=False)
            case "GetExtendedAgentCard":
                raise wire.error("UNSUPPORTED_OPERATION", "The agent has only its one card.")
        if "TaskPushNotificationConfig" in method:
            raise _no_push()
        raise RpcError(NO_METHOD, f"A2A 1.0 has no method {method[:100]!r}.")

    def _require(self, right: Right) -> None:
        assert self.exchange.caller
        self.exchange.caller.require(right)

    async def _state(self, id: str) -> Json:
        return dict(await self.exchange.ask("a2a.task", {"id": id, "agent": self.agent}))

    async def _send(self, params: wire.Send, *, is_stream: bool) -> Json | Stream:
        options = params.configuration or wire.Configuration()
        if options.task_push_notification_config:
            raise _no_push()
        id = await self._deliver(params.message)
        if params.message.task_id and not self.exchange.may("read"):  # the task may be another's
            brief = {"task": self._brief(await self._state(id))}
            return _only(brief) if is_stream else brief
        if is_stream:
            return self._stream(await self._state(id), options.history_length, stops_at_question=True)
        if not options.return_immediately:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.exchange.shared.settings.max_wait):
                    await self._wait(id)
        return {"task": await self._task(await self._state(id), options.history_length)}

    async def _deliver(self, message: wire.Message) -> str:
        exchange, headers = self.exchange, self.exchange.request.headers
        assert exchange.caller
        task = message.task | {"user": headers.get("X-Swarm-User")} | trace_of(headers.get("traceparent"))
        fields = {"agent": self.agent, "task": task, "message": message.message_id}
        if not message.task_id:
            return str(await exchange.ask("a2a.start", fields | {"caller": exchange.caller.identity}))
        rights = {"may_approve": exchange.may("approve"), "may_steer": exchange.may("control")}
        return str(await exchange.ask("a2a.add", fields | rights | {"id": message.task_id}))

    async def _wait(self, id: str) -> None:
        async with aclosing(self.exchange.perform("web.watch", {"id": id})) as events:
            async for event in events:
                if event and event["type"] == "state" and event["state"]["requests"]:
                    return

    async def _stream(self, state: Json, history: int | None, *, stops_at_question: bool) -> Stream:
        """A task's updates. The stream stays open through an approval, which is settled elsewhere."""
        ids, status = wire.ids_of(state), self._status(state)
        yield {"task": await self._task(state, history)}
        if state["status"] in FINAL:
            return
        async with aclosing(self.exchange.perform("web.watch", {"id": state["id"]})) as events:
            async for event in events:
                if event is None:
                    yield None
                elif event["type"] == "state":
                    for artifact in await self._artifacts(state := event["state"]):
                        yield {"artifactUpdate": ids | {"artifact": artifact, "lastChunk": True}}
                    if status != (status := self._status(state)):
                        yield {"statusUpdate": ids | {"status": status}}
                    if stops_at_question and status["state"].endswith("INPUT_REQUIRED"):
                        return
                elif self.exchange.may("read") and not state["requests"] and (line := progress_in(event)):
                    said = wire.text_message(state, f"{state['id']}-{event['position']}", line)
                    yield {"statusUpdate": ids | {"status": {"state": f"{wire.PREFIX}WORKING", "message": said}}}

    async def _cancel(self, id: str) -> Json:
        if (state := await self._state(id))["status"] not in FINAL:
            await self.exchange.ask("cancel", {"id": state["id"], "reason": "its A2A client cancelled it"})
            state = await self._state(id)
        if state["status"] in FINAL and state["status"] != "cancelled":
            raise wire.error("TASK_NOT_CANCELABLE", f"Task {id} has ended: it is {state['status']}.")
        return await self._task(state, None) if self.exchange.may("read") else self._brief(state)

    def _brief(self, state: Json) -> Json:
        return {"id": state["id"], "status": {"state": self._status(state)["state"]}}

    async def _list(self, wanted: wire.Listing) -> Json:
        page = await self.exchange.ask("a2a.list", {"agent": self.agent, "wanted": wanted})
        tasks = [self._bare_task(state, wanted.history_length) for state in page["states"]]
        for task, state in zip(tasks, page["states"], strict=True) if wanted.include_artifacts else ():
            task["artifacts"] = await self._artifacts(state, most_inline=0)
        return {
            "tasks": tasks,
            "nextPageToken": page["token"],
            "pageSize": wanted.page_size,
            "totalSize": page["total"],
        }

    def _status(self, state: Json) -> Json:
        return wire.status_of(state, shows_requests=self.exchange.may("read") or self.exchange.may("approve"))

    def _bare_task(self, state: Json, history: int | None) -> Json:
        task = {"id": state["id"], "contextId": state["session"], "status": self._status(state)}
        if history != 0:
            messages = state["messages"][-history:] if history else state["messages"]
            task["history"] = [wire.text_message(state, id, text, "ROLE_USER") for id, text in messages]
        return task | ({"metadata": {"warnings": state["warnings"]}} if state["warnings"] else {})

    async def _task(self, state: Json, history: int | None) -> Json:
        artifacts = await self._artifacts(state)
        return self._bare_task(state, history) | ({"artifacts": artifacts} if artifacts else {})

    async def _artifacts(self, state: Json, most_inline: int = MOST_FILES) -> list[Json]:
        if state["status"] not in FINAL:
            return []
        output = {"text": state["output"]} if state["data"] is None else {"data": state["data"]}
        artifacts = [{"artifactId": "output", "parts": [output]}] if state["output"] else []
        for place, file in enumerate(state["files"]):
            part = {"filename": file["name"], "mediaType": file["media_type"]}
            if place < most_inline and file["size"] <= INLINE_BYTES and self.exchange.may("read"):
                part["raw"] = (await self.exchange.ask("files.read", {"id": state["id"], "name": file["name"]}))["data"]
            else:
                part["url"] = self.exchange.address + file["url"]
            artifacts.append({"artifactId": f"file-{file['name']}", "name": file["name"], "parts": [part]})
        return artifacts


async def _only(result: Json) -> Stream:
    yield result


def _no_push() -> RpcError:
    return wire.error("PUSH_NOTIFICATION_NOT_SUPPORTED", "There are no push notifications. Use SubscribeToTask.")
