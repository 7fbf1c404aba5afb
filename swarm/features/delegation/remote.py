"""A child that is a remote A2A agent.

The parent's step puts a message in the outbox, and the parent parks. The lane's sender gives the agent the task, asks
after it until it ends, and posts the result. The message stays until then, so after a crash all of that goes on.
"""

import json
import logging
import time
from dataclasses import dataclass, field

import aiohttp
import orjson

from swarm.agent.act import RunContext
from swarm.config.tools import RemoteAgent
from swarm.core.attachments import Attachment
from swarm.core.backoff import backoff
from swarm.core.entries import Detached, ToolResult, Untrusted
from swarm.core.errors import DECODING_ERRORS, Refused, SwarmError, ToolError, Unavailable
from swarm.core.files import MOST_FILES, File
from swarm.core.task import make_task
from swarm.core.text import Json, valid
from swarm.core.threads import in_own_thread
from swarm.daemon.intake import attach
from swarm.daemon.node import Node
from swarm.features.delegation.a2a_client import A2aClient
from swarm.store import inbox, kv, outbox
from swarm.store.base import Tx
from swarm.store.outbox import Destination, OutboxMessage

log = logging.getLogger(__name__)

LANE = "a2a"
_HOPS = "swarm/hops"  # in a message's metadata: the remote delegations that have led to it
_LONGEST_POLL = 5.0
_ENDINGS = {"COMPLETED": "completed", "FAILED": "failed", "REJECTED": "failed", "CANCELED": "cancelled"}
_ASKS = "it stopped to ask this. Delegate again, with the whole job and the answer: "


@dataclass(frozen=True, slots=True)
class Handover:
    id: str  # of the child, and also of the A2A message
    run: str
    resumes: int
    call: str
    agent: str
    prompt: str
    traceparent: str | None
    hops: int = 1

    @property
    def kv_key(self) -> str:
        """Where the store keeps the remote task's id, once that is known."""
        return f"a2a:{self.id}"


@dataclass(frozen=True, slots=True)
class Answer:
    status: str
    reason: str | None = None
    output: str | None = None
    files: list[File] = field(default_factory=list)


def hand_over(context: RunContext, agent: str, prompt: str, schema: Json | None, *, background: bool) -> str:
    """Have this step send a task to a remote agent, and give the child's id."""
    run, lease, id = context.run, context.run.lease, f"c{context.key[:19]}"
    hops = max(given, 0) if isinstance(given := context.metadata.get(_HOPS), int) else 0
    if hops >= (most := run.agent.children.depth):
        raise ToolError(
            f"this task has come through {hops} remote agents, and children.depth is {most}. Do it yourself."
        )
    if schema is not None:
        prompt += f"\n\nAnswer with JSON alone, which satisfies this schema: {json.dumps(schema)}"
    prompt = run.harness.mask(make_task({"prompt": prompt}).prompt)
    call = id if background else context.call_id
    handover = Handover(id, lease.id, lease.resumes, call, agent, prompt, lease.task.traceparent, hops + 1)
    run.on_commit(outbox.add, Destination(LANE, f"{lease.root}/{id}"), "task", orjson.dumps(handover))
    if background:
        run.record(Detached(id))
    return id


async def send(node: Node, message: OutboxMessage) -> None:
    handover, store = Handover(**orjson.loads(message.payload)), node.store
    answer: Answer | None = Answer("failed", f"the agent {handover.agent} is no longer under `a2a`")
    if settings := node.config.a2a.get(handover.agent):
        spent = max(0.0, time.time() + store.lead - message.created)
        async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
            client = A2aClient(http, settings, handover.traceparent)
            answer = await _RemoteTask(node, handover, settings, client, settings.timeout - spent).answer()
    await store.write(_finish, handover, message.id, answer, retry=True)


class _RemoteTask:
    """Sends one task to its agent, and polls it until it ends."""

    def __init__(self, node: Node, handover: Handover, settings: RemoteAgent, client: A2aClient, left: float) -> None:
        self._store, self._handover, self._settings, self._client = node.store, handover, settings, client
        self._deadline = time.monotonic() + left
        self._task: str | None = None
        self._has_ended = False

    async def answer(self) -> Answer | None:
        """`None` if the parent no longer waits. A task that is left unfinished is cancelled."""
        self._task = await self._store.read(kv.get, self._handover.kv_key)
        try:
            answer = await self._follow()
        except Refused as error:
            answer = Answer("failed", str(error))
        if self._task and not self._has_ended:
            try:
                await self._client.call("CancelTask", {"id": self._task})
            except SwarmError as error:
                log.warning("Could not cancel a task of the agent %s: %s.", self._handover.agent, error)
        return answer

    async def _follow(self) -> Answer | None:
        settings, heard, polls = self._settings, time.monotonic(), 0
        with self._store.wakeup("finished", self._handover.run) as parent_ended:
            while await self._store.read(_is_awaited, self._handover):
                try:
                    if answer := await self._ask():
                        return answer
                    heard = time.monotonic()
                except Unavailable as error:
                    if time.monotonic() - heard > settings.outage_seconds:
                        raise Refused(f"{error}, and its outage_seconds are {settings.outage_seconds:g}") from None
                if time.monotonic() > self._deadline:
                    raise Refused(f"it did not finish within its `timeout` ({settings.timeout:g} s)")
                polls += 1
                await parent_ended.wait(backoff(polls, first=0.1, longest=_LONGEST_POLL))
        return None

    async def _ask(self) -> Answer | None:
        handover = self._handover
        if self._task:
            result = {"task": await self._client.call("GetTask", {"id": self._task, "historyLength": 1})}
        else:
            message = {"messageId": handover.id, "role": "ROLE_USER", "parts": [{"text": handover.prompt}]}
            params = {
                "message": message | {"metadata": {_HOPS: handover.hops}},
                "configuration": {"returnImmediately": True},
            }
            result = await self._client.call("SendMessage", params, max(self._deadline - time.monotonic(), 30))
        try:
            task, state, answer = await in_own_thread(read_answer, result)
        except DECODING_ERRORS:
            raise Refused("its answer is neither a valid task nor a message of A2A 1.0") from None
        self._has_ended = state in _ENDINGS
        if task and not self._task:
            self._task = task
            await self._store.write(kv.put, handover.kv_key, task, retry=True)
        return answer


def read_answer(result: Json) -> tuple[str | None, str, Answer | None]:
    """The task's id, its state, and the answer unless it is still at work. Raises one of `DECODING_ERRORS`."""
    if "task" not in result:
        return None, "COMPLETED", Answer("completed", None, *_contents(result["message"]["parts"]))
    task = result["task"]
    id, state = valid(task["id"]), task["status"]["state"].removeprefix("TASK_STATE_")
    if state not in (*_ENDINGS, "INPUT_REQUIRED"):
        return id, state, None
    said, _ = _contents((task["status"].get("message") or {}).get("parts", []))
    output, files = _contents([part for each in task.get("artifacts") or [] for part in each["parts"]])
    if state == "COMPLETED":
        last = [part for each in task.get("history", [])[-1:] if each["role"] == "ROLE_AGENT" for part in each["parts"]]
        return id, state, Answer("completed", None, output or said or _contents(last)[0], files)
    reason = _ASKS + said if state == "INPUT_REQUIRED" else said or f"it is {state.lower()}"
    return id, state, Answer(_ENDINGS.get(state, "failed"), reason, output or None, files)


def _contents(parts: list[Json]) -> tuple[str, list[File]]:
    texts, files = [], list[File]()
    for part in parts:
        name = part.get("filename") or "file"
        if "raw" in part and len(files) < MOST_FILES:
            fields = {"name": name, "data": part["raw"], "media_type": part.get("mediaType")}
            files.append(Attachment.model_validate(fields).file)
        elif "raw" in part:
            texts.append(f"[{name} is left out, as an answer may have {MOST_FILES} files]")
        elif "url" in part:
            texts.append(f"[A link to {name}: {part['url']}]")
        else:
            texts.append(json.dumps(part["data"], ensure_ascii=False) if "data" in part else part["text"])
    return valid("\n".join(texts)), files


async def _is_awaited(tx: Tx, handover: Handover) -> bool:
    sql = "SELECT 1 FROM runs WHERE id = ? AND resumes = ? AND finished IS NULL AND cancel IS NULL"
    return bool(await tx.value(sql, handover.run, handover.resumes))


async def _finish(tx: Tx, handover: Handover, message: int, answer: Answer | None) -> None:
    """The outbox's message is deleted in the commit that posts the result, so that is posted only once."""
    await kv.forget(tx, handover.kv_key)
    if await tx.run("DELETE FROM outbox WHERE id = ?", message) and answer and await _is_awaited(tx, handover):
        fields = {"id": handover.id, "status": answer.status, "reason": answer.reason, "output": answer.output}
        data = {name: value for name, value in fields.items() if value is not None}
        result = ToolResult(handover.call, orjson.dumps(data).decode(), data=data)
        result.fault = None if answer.status == "completed" else "error"
        await inbox.post(tx, handover.run, Untrusted(f"a2a:{handover.agent}"))
        await inbox.post(tx, handover.run, result)
        await attach(tx, handover.run, answer.files)
