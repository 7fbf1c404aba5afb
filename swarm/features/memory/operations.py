"""Operations on prompt memory and the archive."""

import asyncio
from base64 import b64encode
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import unquote

from pydantic import Base64Bytes, Field

from swarm.config.memory import Memory
from swarm.core.errors import Conflict, TooLarge
from swarm.core.task import Count, new_id
from swarm.core.text import Json, valid
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.memory import disk, notes, prompt, revisions
from swarm.features.memory import search as searching
from swarm.features.memory.archive import Within
from swarm.features.memory.files import Files, GuardedFile, files_of, workspace_file
from swarm.features.memory.revisions import Change

Which = prompt.Which | Literal["soul", "heartbeat"]


class Limit(NamedTuple):
    """How large a file may grow, and the key that says so."""

    key: str
    chars: int


@op("show")
async def show(context: OpContext, agent: str | None = None, file: Which = "memory", user: str | None = None) -> Json:
    """A memory file's `text`, `entries` and `limit`, and its exact `content` in base64: the `base` of an edit."""
    target = _memory_file(context, agent, file, user)
    await target.files.refresh([target.name])
    content = await target.files.content(target.name) or b""
    shown = await asyncio.to_thread(_as_read, content)
    limit = _limit(context, agent, file)._asdict()
    return shown | {"path": str(target.path), "content": b64encode(content).decode(), "limit": limit}


@op("users")
async def users(context: OpContext, agent: str | None = None) -> Json:
    """The `users` who are configured or have a memory file with this agent, and the `files` that each has alone."""
    agent = choose_agent(context.agents, agent)
    folder = context.home.path / disk.MEMORY / _settings(context, agent).scope_of(agent) / "users"
    stored = await asyncio.to_thread(lambda: [unquote(each.name) for each in folder.glob("*/")])
    return {
        "users": sorted({*context.users.users, *stored}),
        "owner": context.users.owner,
        "files": ["memory", "user", "soul"] if context.isolates_users(agent) else ["user"],
    }


@op("of_user")
async def of_user(context: OpContext, agent: str, user: str | None = None) -> dict[str, str]:
    """By file name, what an agent remembers when it works for a user."""
    settings, found = context.config.agents[choose_agent(context.agents, agent)], {}
    files, scope = files_of(context.store, context.home, settings.memory), settings.memory.scope_of(agent)
    for which in get_args(prompt.Which):
        names = prompt.file_names(scope, which, context.config.names_of(user), isolated=settings.isolates_users)
        texts = [notes.Notes(await files.content(name)).text.strip() for name in names]
        found[Path(names[0]).name] = "\n".join(filter(None, texts))
    return found


@op("save")
async def save(
    context: OpContext,
    base: Base64Bytes,
    content: Base64Bytes,
    agent: str | None = None,
    file: Which = "memory",
    user: str | None = None,
) -> bool:
    """Store a person's edit of `base`, together with what others have changed since."""
    target = _memory_file(context, agent, file, user)
    return await target.change(Change(new_id(), "edit"), lambda now: notes.merge(base, content, now or b""))


@op("rewrite")
async def rewrite(
    context: OpContext,
    base: Base64Bytes,
    text: str,
    agent: str | None = None,
    file: Which = "memory",
    user: str | None = None,
) -> bool:
    """As `save`, for an edit of the file's `text`. Like an agent's change, it may not grow the file past its limit."""
    target, limit = _memory_file(context, agent, file, user), _limit(context, agent, file)

    def edit(now: bytes | None) -> bytes | None:
        (edited := notes.Notes(base)).rewrite(text)
        merged = notes.merge(base, bytes(edited), now or b"")
        if (size := len(notes.Notes(merged).text)) > max(limit.chars, len(notes.Notes(now).text)):
            raise TooLarge(
                f"{target.path.name} would have {size:,} characters, and {limit.key} is {limit.chars:,}. Shorten it."
            )
        return merged

    return await target.change(Change(new_id(), "edit"), edit)


@op("remove")
async def remove(
    context: OpContext, entry: str, agent: str | None = None, file: Which = "memory", user: str | None = None
) -> bool:
    """Remove an entry, given as `show` gives its text."""

    def edit(now: bytes | None) -> bytes:
        present = notes.Notes(now)
        if (item := next((each for each in present.items if each.text == entry), None)) is None:
            raise Conflict("That entry has been changed or removed since.")
        present.remove(item)
        return bytes(present)

    return await _memory_file(context, agent, file, user).change(Change(new_id(), "remove"), edit)


@op("log")
async def log(
    context: OpContext,
    agent: str | None = None,
    file: Which = "memory",
    user: str | None = None,
    limit: Count = 50,
    containing: Annotated[str, Field(max_length=1000)] = "",
) -> list[Json]:
    return await _memory_file(context, agent, file, user).log(limit, valid(containing))


@op("revert")
async def revert(context: OpContext, id: Count) -> Json:
    revision = await context.store.read(revisions.find, id)
    changes = [revision, *await context.store.read(revisions.companions, revision.key)]
    changed = []
    for each in sorted(changes, key=lambda each: -each.id):  # backwards, as a file may have taken a folder's place
        changed.append(await _recorded(context, each.path).revert(each))
        if each.path.startswith(f"{disk.LIVE}/"):
            disk.prune(context.home, each.path)
    return {"path": revision.path, "changed": any(changed)}


@op("search")
async def search(
    context: OpContext,
    query: str,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Field(ge=1, le=200)] = 10,
    around: Annotated[int, Field(ge=0, le=10)] = 1,
) -> list[Json]:
    """The operator's search, which sees every scope and every chat."""
    dates = searching.parse_bound("since", since, context.zone), searching.parse_bound("until", until, context.zone)
    within = Within([valid(agent)] if agent else None, None, *dates)
    return await searching.search(context.store, query, within, limit, around)


def files_in(context: OpContext) -> Files:
    return files_of(context.store, context.home, _settings(context, context.agents[0]))


def _as_read(content: bytes) -> Json:
    read = notes.Notes(content)
    return {"text": read.text, "entries": [{"marker": item.marker, "text": item.text} for item in read.items]}


def _limit(context: OpContext, agent: str | None, file: Which) -> Limit:
    settings = _settings(context, choose_agent(context.agents, agent) if agent else context.agents[0])
    key = "max_chars" if file in get_args(prompt.Which) else "shown_chars"
    return Limit(f"memory.{key}", getattr(settings, key))


def _recorded(context: OpContext, name: str) -> GuardedFile:
    if name.startswith("/"):
        return workspace_file(context.store, context.home, _settings(context, context.agents[0]), Path(name))
    return GuardedFile(files_in(context), name)


def _memory_file(context: OpContext, agent: str | None, file: Which, user: str | None) -> GuardedFile:
    if file == "soul" or file == "heartbeat":
        agent = choose_agent(context.agents, agent)
        folder = context.config.workspace_of(context.home, agent, user if file == "soul" else None)
        return _recorded(context, str(folder.resolve() / f"{file.upper()}.md"))
    if agent is None and all(_settings(context, name).scope == "shared" for name in context.agents):
        agent = context.agents[0]
    settings = _settings(context, agent := choose_agent(context.agents, agent))
    isolated = context.isolates_users(agent)
    which = "user" if user and not isolated else file
    user = valid(user or context.users.owner or "")
    known_as = context.users.names_of(user) if user in context.users.users else [user]
    names = prompt.file_names(settings.scope_of(agent), which, known_as, isolated=isolated)
    name = next((each for each in names if (context.home.path / each).exists()), names[0])
    return GuardedFile(files_of(context.store, context.home, settings), name)


def _settings(context: OpContext, agent: str) -> Memory:
    if context.node:
        return context.node.config.agents[agent].memory
    return Memory.model_validate(context.document.expanded("agents", agent, "memory"))
