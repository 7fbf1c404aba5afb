"""A2A 1.0 in ProtoJSON: what clients send, the errors, and a run as a task."""

from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AwareDatetime, Field, model_validator

from swarm.core.task import FINAL
from swarm.core.text import Json
from swarm.features.http.jsonrpc import Params, RpcError
from swarm.features.http.telling import failure_text, request_text, timestamp

_ERRORS = {
    "TASK_NOT_FOUND": -32001,
    "TASK_NOT_CANCELABLE": -32002,
    "PUSH_NOTIFICATION_NOT_SUPPORTED": -32003,
    "UNSUPPORTED_OPERATION": -32004,
    "CONTENT_TYPE_NOT_SUPPORTED": -32005,
    "VERSION_NOT_SUPPORTED": -32009,
}
STATUSES = {
    "SUBMITTED": ("queued",),
    "WORKING": ("running", "waiting"),
    "COMPLETED": ("completed",),
    "FAILED": ("failed", "exhausted"),
    "CANCELED": ("cancelled",),
}
STATES = (*STATUSES, "INPUT_REQUIRED", "AUTH_REQUIRED", "REJECTED", "UNSPECIFIED")
PREFIX = "TASK_STATE_"

Length = Annotated[int, Field(ge=0)] | None


def error(reason: str, message: str) -> RpcError:
    info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "a2a-protocol.org"}
    return RpcError(_ERRORS[reason], message, [info])


class Part(Params):
    text: str | None = None
    raw: str | None = None
    url: str | None = None
    data: Any = None
    filename: str | None = None
    media_type: str | None = None

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if sum(each is not None for each in (self.text, self.raw, self.url, self.data)) != 1:
            raise ValueError("needs exactly one of text, raw, url and data")
        return self

    @property
    def words(self) -> str:
        """A link is not fetched here. The agent may do that, under its own rules."""
        if self.url is not None:
            return f"[A link to {self.filename or 'a file'}: {self.url}]"
        return self.text or ("" if self.data is None else orjson.dumps(self.data).decode())


class Message(Params):
    message_id: str = Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")
    role: Literal["ROLE_USER", 1]
    parts: list[Part] = Field(min_length=1, max_length=1000)
    context_id: str | None = None
    task_id: str | None = None
    metadata: Json | None = None

    @property
    def task(self) -> Json:
        files = [
            {"name": each.filename or "file", "data": each.raw, "media_type": each.media_type}
            for each in self.parts
            if each.raw is not None
        ]
        prompt = "\n\n".join(filter(None, (each.words for each in self.parts)))
        return {
            "prompt": prompt,
            "attachments": files or None,
            "session": self.context_id or None,
            "metadata": self.metadata,
        }


class Configuration(Params):
    return_immediately: bool = False
    history_length: Length = None
    task_push_notification_config: Json | None = None


class Send(Params):
    message: Message
    configuration: Configuration | None = None


class OfTask(Params):
    id: str
    history_length: Length = None


class Listing(Params):
    context_id: str | None = None
    status: str | None = Field(None, pattern=f"^{PREFIX}({'|'.join(STATES)})$")
    page_size: int = Field(50, ge=1, le=100)
    page_token: str = Field("", pattern=r"^([0-9]{1,12}\.[0-9]{1,20}/[0-9]{1,15})?$")
    history_length: Length = None
    status_timestamp_after: AwareDatetime | None = None
    include_artifacts: bool = False


def state_name(status: str, kinds: list[str]) -> str:
    """From a run's status and the kinds of its open requests."""
    if kinds:
        return "INPUT_REQUIRED" if "question" in kinds else "AUTH_REQUIRED"
    return next(name for name, statuses in STATUSES.items() if status in statuses)


def status_of(state: Json, *, shows_requests: bool) -> Json:
    requests = state["requests"]
    name = state_name(state["status"], [each["kind"] for each in requests])
    status: Json = {"state": PREFIX + name, "timestamp": timestamp(state["finished"] or state["created"])}
    if request := next((each for each in requests if each["kind"] == "question"), requests[0] if requests else None):
        text = request_text(request, is_shown=shows_requests)
        if request["kind"] == "call":
            text += f"\n\nIt is settled with POST /v1/approvals/{request['id']}/approve, or /deny."
            text += " The message `no` declines it."
        status |= {"message": text_message(state, request["id"], text), "timestamp": timestamp(request["created"])}
    elif state["status"] in FINAL and state["status"] != "completed":
        status["message"] = text_message(state, f"{state['id']}-ending", failure_text(state))
    return status


def text_message(state: Json, id: str, text: str, role: str = "ROLE_AGENT") -> Json:
    return {"messageId": id, "role": role, "parts": [{"text": text}]} | ids_of(state)


def ids_of(state: Json) -> Json:
    return {"taskId": state["id"], "contextId": state["session"]}
