"""Operations on users. One is named by any of their names, and all their accounts count."""

import asyncio
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from swarm.core.errors import Conflict, NotFound
from swarm.core.text import Json, valid
from swarm.core.threads import in_own_thread
from swarm.daemon.ops import areas, ask, op
from swarm.daemon.ops.context import OpContext
from swarm.daemon.ops.runs import end_orphans
from swarm.features.memory import fulltext, transcripts
from swarm.features.memory.disk import FOLDERS
from swarm.features.memory.notes import Notes
from swarm.features.memory.operations import files_in
from swarm.features.users import erasing, holdings
from swarm.store import ledger
from swarm.tools import spool

_PAGE = 20  # runs
_STOP_SECONDS = 60


@op("list")
async def listing(context: OpContext) -> list[Json]:
    """Those in the configuration and those who have runs, the latest to be active first."""
    users = context.users
    found = {name: _about(context, name) for name in users.users}
    for row in await context.store.read(holdings.activity):
        user = found.setdefault(name := str(users.user_of(row["user_id"])), _about(context, name))
        user |= {"runs": user["runs"] + row["runs"], "tokens": user["tokens"] + int(row["tokens"])}
        user["latest"] = max(user["latest"] or 0, row["latest"])
        user["cost"] = user["cost"] if row["cost"] is None else (user["cost"] or 0) + row["cost"]
    return sorted(found.values(), key=lambda user: (-(user["latest"] or 0), user["user"]))


@op("export")
async def export(context: OpContext, user: str) -> Json:
    """All but the runs, which `users.runs` gives."""
    names, home, store = await _known(context, user), context.home, context.store
    await files_in(context).refresh(folders=FOLDERS)
    jobs = await store.read(holdings.jobs, names)
    theirs = context.within(context.scope.of_user(names))
    return {
        "user": names[0],
        "accounts": names[1:],
        "files": await in_own_thread(_texts, home.path, holdings.folders(home, names)),
        "workspaces": [str(folder) for folder in holdings.workspaces(home, names)],
        "jobs": [
            {"id": job.name, "agent": job.agent, "when": job.timing, "prompt": job.settings.prompt} for job in jobs
        ],
        "grants": await ask(theirs, "approvals.grants") if "approvals" in areas(context) else [],
        "imported": await store.read(transcripts.of_user, names),
        "usage": await store.read(ledger.report_by_user, "", names),
    }


@op("runs")
async def runs(context: OpContext, user: str, after: int = 0) -> list[Json]:
    """The next page: `after` is the `seq` of the last run of the one before."""
    return await context.store.read(holdings.records, _names(context, user), after, _PAGE)


@op("forget")
async def forget(context: OpContext, user: str, compact: bool = True) -> Json:
    """Stop a user's work, and remove all that is theirs alone. `kept` says what may still hold something of theirs."""
    names, home, store = await _known(context, user), context.home, context.store
    jobs = await store.write(erasing.stop_sources, names)
    await _stop_runs(context, names)
    jobs += await store.write(erasing.stop_sources, names)  # that those runs have set meanwhile
    changes, agents = await store.read(erasing.shared_changes, names), await store.read(erasing.agents_used, names)
    await store.write(erasing.remove_files, names, store.shared)
    kept, removed = [], 0
    for folder in (folders := [*holdings.folders(home, names), *holdings.workspaces(home, names)]):
        await in_own_thread(shutil.rmtree, folder, ignore_errors=True)
        kept += [f"{folder} could not be removed whole. Check its permissions."] * folder.exists()
    while count := await store.write(erasing.remove_runs, names):
        removed += count
    await store.write(erasing.remove_rest, names)
    await spool.tidy(home, store)
    if compact:
        await store.write(fulltext.purge)
    is_compacted = compact and await store.compact()
    kept += _kept(context, names, agents, changes, is_compacted=is_compacted)
    return {"user": names[0], "runs": removed, "jobs": jobs, "folders": list(map(str, folders)), "kept": kept}


async def _stop_runs(context: OpContext, names: list[str]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    while await context.store.write(erasing.cancel_runs, names):
        if time.monotonic() > deadline:
            raise Conflict(f"{names[0]} still has runs after {_STOP_SECONDS} s. Stop what submits them, and try again.")
        await end_orphans(context)
        await asyncio.sleep(0.02)


def _kept(
    context: OpContext, names: list[str], agents: list[str], changes: list[Json], *, is_compacted: bool
) -> Iterator[str]:
    for path in dict.fromkeys(change["path"] for change in changes):
        ids = ", ".join(str(change["revision"]) for change in changes if change["path"] == path)
        advice = "`swarm memory revert` takes one back, but the file's history keeps its text."
        yield f"Their runs changed the shared {path}: revisions {ids}. {advice}"
    for agent in agents:
        if not context.isolates_users(agent):
            yield f"Their files in the workspace of {agent}, which its users share."
        elif (kind := context.document.expanded("agents", agent, "backend")) and "ssh" in str(kind).lower():
            yield f"Their workspace on the SSH host of {agent}."
    if names[0] in context.users.users:
        yield f"The entry users.{names[0]} in the configuration."
    for token in (context.document.data.get("http") or {}).get("tokens") or ():
        if context.document.expanded("http", "tokens", token, "user") in names:
            yield f"The token http.tokens.{token}, which can still submit tasks for them."
    if names[0] == context.users.owner:
        yield "What the terminal stored before there was an owner. It has no user."
    if context.store.shared:
        yield "Their workspaces on other hosts, and the paths of their memory files, by which those hosts delete them."
    if not is_compacted:
        yield "Deleted rows in the database's free space, until it is vacuumed."
    yield "What they said in group chats, each of which is a user of its own."
    yield "Copies outside the store: backups, logs, traces, and what brokers, chat platforms and model providers keep."


def _names(context: OpContext, user: str) -> list[str]:
    if not (names := context.users.own_names_of(valid(user).strip())):
        raise NotFound("Name a user. `swarm users list` lists them.")
    return names


async def _known(context: OpContext, user: str) -> list[str]:
    names, home, store = _names(context, user), context.home, context.store
    has_files = bool(holdings.folders(home, names) or holdings.workspaces(home, names))
    if not (names[0] in context.users.users or has_files or await store.read(holdings.is_stored, names)):
        raise NotFound(f"Nothing is stored of a user {user[:200]!r}. `swarm users list` lists them.")
    return names


def _about(context: OpContext, name: str) -> Json:
    about = {"user": name, "accounts": _names(context, name)[1:], "owner": name == context.users.owner}
    return about | {"runs": 0, "tokens": 0, "cost": None, "latest": None}


def _texts(home: Path, folders: list[Path]) -> dict[str, str]:
    paths = (path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix != ".lock")
    return {str(path.relative_to(home)): Notes(path.read_bytes()).text for path in paths if path.is_file()}
