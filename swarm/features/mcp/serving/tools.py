"""The tools that a host is offered, and a run as a tool's result."""

import orjson
from pydantic import Field

from swarm.config.web import Right
from swarm.core.files import MOST_FILES, is_image
from swarm.core.task import FINAL
from swarm.core.text import Json
from swarm.features.http.access import Rejected
from swarm.features.http.jsonrpc import Params
from swarm.features.http.telling import INLINE_BYTES, failure_text, request_text, takes_tasks
from swarm.features.mcp.serving.link import Link

_SHORTENED_CHARS = 50_000


class Prompt(Params):
    prompt: str = Field(description="The whole task, in plain words. The agent does not see your conversation.")
    session: str = Field("", description="A name of your choice. Tasks with the same one are one conversation.")
    id: str = Field("", description="Rarely needed: a unique id. Sending it again gives the same run, not a second.")


class Start(Prompt):
    """Give an agent a long task. It returns the run's id at once; get the result with swarm_wait."""

    agent: str


class Wait(Params):
    """Wait for a run, and get its result, or what it is waiting for."""

    id: str = Field(description="The run's id.")
    seconds: float = Field(45, ge=0, le=3600, description="The longest to wait.")


class Answer(Params):
    """Pass on the user's answer to an agent's question, or their decision on an approval."""

    id: str = Field(description="The id of the question or approval.")
    text: str = Field("", description="The answer, or the reason for a denial.")
    approve: bool | None = Field(None, description="For an approval: what the user has decided.")


class Cancel(Params):
    """Stop a run."""

    id: str = Field(description="The run's id.")


PLAIN: dict[str, tuple[type[Params], Right]] = {
    "swarm_start": (Start, "submit"),
    "swarm_wait": (Wait, "read"),
    "swarm_answer": (Answer, "submit"),
    "swarm_cancel": (Cancel, "control"),
}


def listing(link: Link, agents: list[Json]) -> list[Json]:
    tools = {each["name"]: _agent_tool(each) for each in agents}
    for name, (kind, right) in PLAIN.items():
        if link.may(right) and name not in tools:
            tools[name] = {"name": name, "description": kind.__doc__, "inputSchema": _schema_of(kind)}
            tools[name]["annotations"] = {"readOnlyHint": kind is Wait}
            if kind is Start:
                tools[name]["inputSchema"]["properties"]["agent"]["enum"] = [each["name"] for each in agents]
    return list(tools.values())


def has_output_schema(agent: Json) -> bool:
    """Before 2026, a structured result had to be an object."""
    return bool(agent["schema"] and agent["schema"].get("type") == "object")


def _agent_tool(agent: Json) -> Json:
    about = agent["description"] or f"Give a task to the agent {agent['name']}, and get its answer."
    tool = {"name": agent["name"], "description": about, "inputSchema": _schema_of(Prompt)}
    return tool | ({"outputSchema": agent["schema"]} if has_output_schema(agent) else {})


def _schema_of(kind: type[Params]) -> Json:
    """Plain types alone, which every host's model takes."""
    schema = kind.model_json_schema()
    properties = {
        name: {"type": each.get("type") or each["anyOf"][0]["type"], "description": each.get("description", name)}
        for name, each in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema["required"]}


def may_reply(link: Link, state: Json) -> bool:
    """Whether the caller may answer a run's questions and decline its calls."""
    return link.may("approve") or takes_tasks(state["session"])


def may_settle(link: Link, state: Json, request: Json) -> bool:
    return may_reply(link, state) if request["kind"] == "question" else link.approves


def require_approving(link: Link) -> None:
    if not link.approves:
        needs = "`swarm mcp --approve`" if link.may("approve") else "the right approve"
        raise Rejected(403, "forbidden", f"This connection may not approve, only decline: it would need {needs}.")


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


async def result_of(link: Link, state: Json) -> Json:
    """A run as it stands."""
    if state["status"] not in FINAL:
        result = text_result(status_text(link, state) + _advice(link, state))
    elif state["status"] == "completed":
        result = text_result(state["output"] or "")
    else:
        result = text_result(f"{failure_text(state)}\n\n{state['output'] or ''}".strip(), is_error=True)
    if isinstance(state["data"], dict):
        result["structuredContent"] = state["data"]
    result["_meta"] = {"swarm/run": {name: state[name] for name in ("id", "session", "status", "warnings")}}
    files = state["files"] if state["status"] in FINAL else []
    result["content"] += [_link_to(link, file) for file in files]
    _shorten(link, state["id"], result)
    room = link.most_bytes - _size(result)
    for place, file in enumerate(files[:MOST_FILES] if link.may("read") else (), 1):
        if file["size"] <= min(INLINE_BYTES, room) and _size(whole := await _file(link, state["id"], file)) <= room:
            result["content"][place] = whole
            room -= _size(whole)
    return result


def _size(value: Json) -> int:
    return len(orjson.dumps(value))


def _shorten(link: Link, run: str, result: Json) -> None:
    """The text gives way first, as it repeats a structured result."""
    if _size(result) > link.most_bytes:
        first, rest = result["content"][0], f"[Too long for one message. All of it: {link.address}/v1/runs/{run}]"
        first["text"] = f"{first['text'][:_SHORTENED_CHARS]}\n\n{rest}"
    if _size(result) > link.most_bytes:
        result.pop("structuredContent", None)


def status_text(link: Link, state: Json) -> str:
    asked = [request_text(each, is_shown=link.may("read") or link.may("approve")) for each in state["requests"]]
    return "\n\n".join([f"Run {state['id']} is {state['status']}.", *asked])


def _advice(link: Link, state: Json) -> str:
    then = "call swarm_wait with the run's id." if link.may("read") else "call again with the run's id as `id`."
    if not state["requests"]:
        return f" To get its result, {then}"
    if any(may_settle(link, state, each) for each in state["requests"]):
        return f"\n\nAsk the user, and pass on what they say with swarm_answer. Then {then}"
    declining = ", unless the user declines it with swarm_answer" if may_reply(link, state) else ""
    return f"\n\nSomebody has to settle that in swarm{declining}. Then {then}"


def _link_to(link: Link, file: Json) -> Json:
    return {"type": "text", "text": f"[File {file['name']}, {file['size']:,} bytes: {link.address}{file['url']}]"}


async def _file(link: Link, run: str, file: Json) -> Json:
    data = (await link.ask("files.read", {"id": run, "name": file["name"]}))["data"]
    if is_image(file["media_type"]):
        return {"type": "image", "data": data, "mimeType": file["media_type"]}
    return {
        "type": "resource",
        "resource": {"uri": f"swarm:{file['url']}", "mimeType": file["media_type"], "blob": data},
    }
