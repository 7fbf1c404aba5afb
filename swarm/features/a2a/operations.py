"""The operations behind A2A. A task is a top-level run, and its context a session."""

import hashlib

from swarm.core.errors import Conflict
from swarm.core.text import Json
from swarm.daemon.intake import read_task
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.a2a import queries, wire


@op("start")
async def start(context: OpContext, agent: str, task: Json, message: str, caller: str) -> str:
    """The same message from the same caller, in the same context, is the same task."""

    def id_in(session: object) -> str:
        source = ascii((caller, task.get("user"), agent, session, message))
        return f"t{hashlib.sha256(source.encode()).hexdigest()[:31]}"

    if task.get("session") == id_in(None):  # the context that this very message was given
        task = task | {"session": None}
    whole = await read_task(task | {"id": id_in(task.get("session"))})
    try:
        return await context.store.write(queries.start, context.intake, agent, whole, message)
    except Conflict:
        raise Conflict("This messageId belongs to another message. Give this one a new messageId.") from None


@op("add")
async def add(
    context: OpContext, id: str, agent: str, task: Json, message: str, may_approve: bool, may_steer: bool, by: str = ""
) -> str:
    sender = queries.Sender(by, may_approve, may_steer)
    return await context.store.write(queries.add, context.intake, agent, id, await read_task(task), message, sender)


@op("task")
async def task_state(context: OpContext, id: str, agent: str) -> Json:
    return await context.store.read(queries.task_state, agent, id)


@op("list")
async def listing(context: OpContext, agent: str, wanted: wire.Listing) -> Json:
    return await context.store.read(queries.listing, context.scope, agent, wanted)
