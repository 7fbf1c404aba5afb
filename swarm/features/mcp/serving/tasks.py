"""A run as a task of MCP's extension, and its open requests as forms for the host's user."""

from contextlib import suppress
from typing import Literal

from swarm.core.errors import Conflict
from swarm.core.task import FINAL
from swarm.core.text import Json
from swarm.features.http.jsonrpc import Params
from swarm.features.http.telling import request_text, timestamp
from swarm.features.mcp.serving.link import Link
from swarm.features.mcp.serving.tools import may_reply, may_settle, require_approving, result_of, status_text

EXTENSION = "io.modelcontextprotocol/tasks"
_FIELDS = {"call": ("approve", "boolean"), "question": ("answer", "string")}


class Response(Params):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


def task_of(link: Link, state: Json) -> Json:
    """A run that has failed is a completed task with `isError`, as `failed` is for the protocol's own errors."""
    if state["status"] in FINAL:
        status = "cancelled" if state["status"] == "cancelled" else "completed"
    else:
        status = "input_required" if forms_for(link, state) else "working"
    changed = state["finished"] or max([state["created"], *(each["created"] for each in state["requests"])])
    return {
        "taskId": state["id"],
        "status": status,
        "statusMessage": status_text(link, state),
        "createdAt": timestamp(state["created"]),
        "lastUpdatedAt": timestamp(changed),
        "ttlMs": None,
        "pollIntervalMs": 1000,
    }


async def detailed(link: Link, state: Json) -> Json:
    task = task_of(link, state)
    if task["status"] == "completed":
        task["result"] = await result_of(link, state) | {"resultType": "complete"}
    elif task["status"] == "input_required":
        task["inputRequests"] = forms_for(link, state)
    return task


def forms_for(link: Link, state: Json) -> Json:
    return {each["id"]: _form(each) for each in state["requests"] if may_settle(link, state, each)}


async def settle(link: Link, state: Json, responses: dict[str, Response]) -> None:
    """Responses to what is not open are ignored. A form that is declined or left empty denies its request."""
    for request in state["requests"]:
        if may_reply(link, state) and (response := responses.get(request["id"])):
            value = (response.content or {}).get(_FIELDS[request["kind"]][0]) if response.action == "accept" else None
            with suppress(Conflict):  # somebody else was quicker
                if request["kind"] == "question" and isinstance(value, str) and value.strip():
                    await link.ask("approvals.answer", {"id": request["id"], "text": value})
                else:
                    is_approved = request["kind"] == "call" and value is True
                    if is_approved:
                        require_approving(link)
                    await link.ask("approvals.approve" if is_approved else "approvals.deny", {"id": request["id"]})


def _form(request: Json) -> Json:
    name, kind = _FIELDS[request["kind"]]
    schema = {"type": "object", "properties": {name: {"type": kind, "title": name.title()}}, "required": [name]}
    params = {"mode": "form", "message": request_text(request, is_shown=True), "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}
