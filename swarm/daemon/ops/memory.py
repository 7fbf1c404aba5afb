"""Operations on prompt memory and the archive."""

from base64 import b64encode
from typing import Annotated, Any

from pydantic import Base64Bytes, Field

from swarm.config.memory import Memory
from swarm.core.task import Count, new_id
from swarm.core.text import valid
from swarm.daemon.desk import Desk
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.memory import disk, notes, prompt
from swarm.memory import search as searching
from swarm.memory.guarded import GuardedFile
from swarm.memory.mirror import Mirror
from swarm.store import revisions
from swarm.store.archive import Within
from swarm.store.revisions import Change

Json = dict[str, Any]


@op("show")
async def show(desk: Desk, agent: str | None = None, file: prompt.Which = "memory", user: str | None = None) -> Json:
    """A memory file: its `text` to read, and its exact `content` in base64, which `save` takes as `base`."""
    target = _memory_file(desk, agent, file, user)
    if desk.store.shared:
        await mirror_of(desk).refresh([target.name])
        content = await desk.store.read(revisions.content, target.name) or b""
    else:
        content = disk.read(target.path) or b""
    return {"path": str(target.path), "text": notes.Notes(content).text, "content": b64encode(content).decode()}


@op("save")
async def save(
    desk: Desk,
    base: Base64Bytes,
    content: Base64Bytes,
    agent: str | None = None,
    file: prompt.Which = "memory",
    user: str | None = None,
) -> bool:
    """Store a person's edit of `base`, together with what others have changed since."""
    target = _memory_file(desk, agent, file, user)
    return await target.change(Change(new_id(), "edit"), lambda now: notes.carry(base, content, now or b""))


@op("log")
async def log(
    desk: Desk,
    agent: str | None = None,
    file: prompt.Which = "memory",
    user: str | None = None,
    limit: Count = 50,
    containing: Annotated[str, Field(max_length=1000)] = "",
) -> list[Json]:
    return await _memory_file(desk, agent, file, user).log(limit, valid(containing))


@op("revert")
async def revert(desk: Desk, id: Count) -> Json:
    revision = await desk.store.read(revisions.find, id)
    changes = [revision, *await desk.store.read(revisions.companions, revision.key)]
    changed = [await guarded_file(desk, each.path).revert(each) for each in changes]
    return {"path": revision.path, "changed": any(changed)}


@op("search")
async def search(
    desk: Desk,
    query: str,
    agent: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Field(ge=1, le=200)] = 10,
    around: Annotated[int, Field(ge=0, le=10)] = 1,
) -> list[Json]:
    """The operator's search, which sees every scope and every chat."""
    dates = searching.moment("since", since), searching.moment("until", until)
    return await searching.search(
        desk.store, query, Within([valid(agent)] if agent else None, None, *dates), limit, around
    )


def guarded_file(desk: Desk, name: str) -> GuardedFile:
    return GuardedFile(desk.store, desk.home, name, _settings(desk, desk.agents[0]).lock_seconds)


def mirror_of(desk: Desk) -> Mirror:
    return Mirror(desk.store, desk.home, _settings(desk, desk.agents[0]).lock_seconds)


def _memory_file(desk: Desk, agent: str | None, file: prompt.Which, user: str | None) -> GuardedFile:
    if agent is None and all(_settings(desk, name).scope == "shared" for name in desk.agents):
        agent = desk.agents[0]
    settings = _settings(desk, agent := choose_agent(desk.agents, agent))
    name = prompt.file_name(settings, agent, "user" if user else file, user and valid(user))
    return GuardedFile(desk.store, desk.home, name, settings.lock_seconds)


def _settings(desk: Desk, agent: str) -> Memory:
    if desk.node:
        return desk.node.config.agents[agent].memory
    return Memory.model_validate(desk.document.expanded("agents", agent, "memory"))
