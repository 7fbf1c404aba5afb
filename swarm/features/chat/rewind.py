"""`/undo`, `/retry` and `/compact`: the commands that rewrite a conversation. Each refuses before it writes."""

from collections.abc import Collection
from dataclasses import replace

from swarm.agent import checkpoints
from swarm.core.attachments import Attachment
from swarm.core.entries import Begun, Entry, Message, Ordered, Reply, Started, ToolResult, Undone, Waiting
from swarm.core.errors import Refused
from swarm.core.files import File
from swarm.core.task import Task
from swarm.core.text import excerpt
from swarm.core.users import session_name
from swarm.core.waits import Wait
from swarm.features.chat import queries
from swarm.features.chat.context import CommandContext
from swarm.store import endings, files, journal, outbox, results
from swarm.store.base import Tx

_LISTED = 10
_LOOKED_AT = 20  # of the latest runs, to find one that is no /compact


async def undo(tx: Tx, context: CommandContext) -> str:
    run, task, entries = await _last_exchange(tx, context)
    await _take_back(tx, context, run, entries)
    return f"Took back: {excerpt(task.prompt, 100)}{_effects(entries, context.read_only)}"


async def retry(tx: Tx, context: CommandContext) -> str:
    """The request is made again with its files and steers, on the model that is chosen now."""
    run, task, entries = await _last_exchange(tx, context)
    steers = [each.text for each in entries if isinstance(each, Message) and each.kind == "steer"]
    stored = [file for each in entries for file in getattr(each, "files", ())]
    attached = [File(each.name, await files.read(tx, each.sha256), each.media_type) for each in stored]
    attachments = list(map(Attachment.model_validate, attached))
    await _admit(tx, context, run, {"prompt": "\n\n".join([task.prompt, *steers]), "attachments": attachments})
    await _take_back(tx, context, run, entries)
    return f"Trying again: {excerpt(task.prompt, 100)}{_effects(entries, context.read_only)}"


async def compact(tx: Tx, context: CommandContext) -> None:
    """A summary takes a model, and so a run. That run has no turns, so a message that comes meanwhile waits for it."""
    await _require_rest(tx, context)
    last = await queries.latest(tx, context.agent, context.session)
    if not last or context.config.agents[context.agent].graph:
        raise Refused("There is nothing to compact.")
    await endings.seal(tx, await _admit(tx, context, last[0]["id"], {"prompt": "/compact"}, compacts=True))


async def _admit(
    tx: Tx, context: CommandContext, like: str, fields: dict[str, object], *, compacts: bool = False
) -> str:
    """A task that comes from, and answers to, the same place as an earlier one."""
    task, origin = await results.task_of(tx, like)
    model = await queries.chosen_model(tx, context.config, context.agent, context.session)
    task = task.model_copy(update=fields | {"id": None, "session": session_name(context.session)})
    origin = replace(origin, model=model, files=(), compacts=compacts)
    deliver = [each for each in await outbox.listeners(tx, like) if each.lane == queries.LANE]
    return await context.intake.admit(tx, context.agent, task, origin, deliver, own_session=True)


async def _require_rest(tx: Tx, context: CommandContext) -> None:
    if await queries.unfinished(tx, context.agent, context.session):
        raise Refused(f"A run is under way. Wait for it, or send {context.prefix}stop first.")


async def _last_exchange(tx: Tx, context: CommandContext) -> tuple[str, Task, list[Entry]]:
    """The latest run that has not been taken back, with its task and its entries."""
    await _require_rest(tx, context)
    for run in await queries.latest(tx, context.agent, context.session, _LOOKED_AT):
        task, origin = await results.task_of(tx, run["id"])
        if origin.compacts:
            continue
        id = await journal.session_id(tx, context.agent, context.session)
        assert id is not None
        entries = await queries.entries_of(tx, id, run["id"])
        messages = (await checkpoints.fold(tx, id)).conversation.messages
        requests = [each.text for each in messages if isinstance(each, Message) and each.kind == "task"]
        begun = [each.text for each in entries if isinstance(each, Begun)]
        if begun and requests[-1:] != begun[-1:]:
            raise Refused(f"That exchange is no longer there to take back. {context.prefix}new starts afresh.")
        return run["id"], task, entries
    raise Refused("There is no exchange to take back.")


async def _take_back(tx: Tx, context: CommandContext, run: str, entries: list[Entry]) -> None:
    id = await journal.session_id(tx, context.agent, context.session)
    assert id is not None
    await journal.append(tx, id, run, [journal.encoded(Undone(sum(isinstance(each, Begun) for each in entries)))])


def _effects(entries: list[Entry], read_only: Collection[str]) -> str:
    """The calls that may have changed something."""
    faults = {each.call: each.fault for each in entries if isinstance(each, ToolResult)}
    begun = {each.call for each in entries if isinstance(each, Started)} - faults.keys()
    ran = begun | {call for call, fault in faults.items() if fault not in ("invalid", "denied", "skipped")}
    ran |= {each.call for each in entries if isinstance(each, Waiting) and each.on is Wait.CHILD}
    calls = [call for each in entries if isinstance(each, Reply | Ordered) for call in each.calls]
    lines = [
        f"- {call.name} {excerpt(call.arguments, 120)}"
        for call in calls
        if call.id in ran and call.name not in read_only
    ]
    lines[_LISTED:] = [f"- and {len(lines) - _LISTED} more"] if lines[_LISTED:] else []
    return "\n".join(["", "What these calls did stays done:", *lines]) if lines else ""
