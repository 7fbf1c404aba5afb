"""The tools `memory` and `session_search`."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from swarm.core.errors import Conflict, ToolError
from swarm.core.text import Masker
from swarm.features.memory import prompt, revisions, search
from swarm.features.memory.archive import QUOTED, Within
from swarm.features.memory.files import Files, GuardedFile, files_of
from swarm.features.memory.notes import Notes, plain
from swarm.features.memory.revisions import Change
from swarm.store import journal
from swarm.tools.context import Context, lasting_key
from swarm.tools.registry import tool

Action = Literal["add", "replace", "remove"]

_HITS = 10
_DONE = {"add": "Added to", "replace": "Replaced in", "remove": "Removed from"}


async def _memory(
    context: Context,
    action: Action,
    text: str,
    old: str | None = None,
    file: prompt.Which = "memory",
) -> str:
    """Remember a fact for later conversations, or correct or forget one.

    Args:
        text: The fact, as one sentence.
        old: For replace: the saved fact that is out of date.
        file: `user` is for this user alone.
    """
    run = context.run
    files, names = files_of(run.store, run.home, run.agent.memory), prompt.files_for(run, file)
    name = names[0] if action == "add" else await _holder_of(_quoted(action, text, old), files, names, _seen(context))
    return await change_entry(context, GuardedFile(files, name), action, text, old, "max_chars")


async def change_entry(
    context: Context, target: GuardedFile, action: Action, text: str, old: str | None, limit: str
) -> str:
    """`limit` names the key of `memory` that the file may not outgrow."""
    run, most = context.run, getattr(context.run.agent.memory, limit)
    text = Masker(run.config.secrets())(text)
    quoted, seen = _quoted(action, text, old), _seen(context)
    if action != "remove" and not plain(text):
        raise ToolError("`text` is empty.")
    if action != "add" and not plain(quoted):
        raise ToolError(f"{action} needs `{'old' if action == 'replace' else 'text'}`: the entry as it stands.")

    def edit(content: bytes | None) -> bytes:
        notes = Notes(content)
        before = notes.text
        if action == "add":
            notes.add(text, is_task=target.path.name == "HEARTBEAT.md")
        else:
            item = notes.find(quoted, seen)
            notes.replace(item, text) if action == "replace" else notes.remove(item)
        if (size := len(notes.text)) > max(most, len(before)):
            raise ToolError(
                f"Not saved: {target.path.name} would have {size} characters, and memory.{limit} is "
                f"{most}. Consolidate with replace and remove, then try again. It reads:\n{before}"
            )
        return bytes(notes)

    changed = await target.change(change_by(context, action), edit)
    return f"{_DONE[action] if changed else 'That is already in'} {target.path.name}."


def change_by(context: Context, action: revisions.Action) -> Change:
    """The change that a tool call makes, under a key that applies it once."""
    return Change(lasting_key(context), action, context.run_id)


def _quoted(action: Action, text: str, old: str | None) -> str:
    return text if action == "remove" and plain(text) else old or ""


def _seen(context: Context) -> set[str]:
    setup = context.run.conversation.setup
    return {item.text for item in Notes(setup.system.encode() if setup else b"").items}


async def _holder_of(entry: str, files: Files, names: list[str], seen: set[str]) -> str:
    """A user's accounts may each have had a file."""
    for name in names if names[1:] else ():
        with suppress(Conflict):
            Notes(await files.content(name)).find(entry, seen)
            return name
    return names[0]


memory = replace(
    tool(name="memory", effect="idempotent")(_memory),
    guidance="Memory: when you are asked to remember something, or a remembered fact has changed, call `memory`.",
)


@tool(effect="read_only")
async def session_search(
    context: Context,
    query: str,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    around: Annotated[int, Field(ge=0, le=10)] = 1,
) -> str:
    """Search what was said in earlier conversations, when the user refers to one.

    Args:
        query: Keywords, or a whole question.
        since: YYYY-MM-DD
        until: YYYY-MM-DD
        around: Messages shown beside each hit.
    """
    run = context.run
    scope = run.agent.memory.scope_of(context.agent)
    agents = [name for name, other in run.config.agents.items() if other.memory.scope_of(name) == scope]
    if agent and agent not in agents:
        raise ToolError(f"Call again without `agent`. memory.scope lets you search only these: {', '.join(agents)}.")
    dates = search.parse_bound("since", since, run.zone), search.parse_bound("until", until, run.zone)
    within = Within([agent] if agent else agents, run.config.names_of(run.lease.user), *dates, asker=context.run_id)
    found = await search.find(run.store, query, within, _HITS, around)
    last_shown = [(hit.message, *hit.after)[-1].id for hit in found]
    run.mark_untrusted(await run.store.read(journal.untrusted_sources_at, *last_shown), "the archive")
    hits = await search.describe(found, query)
    return f"{QUOTED}\n{search.as_text(hits, run.zone) or 'Nothing matches.'}"
