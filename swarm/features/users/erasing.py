"""The store operations that remove a user. Each can be repeated, so a `forget` that was cut short can be run again.

They name other features' tables and keys on purpose: what a feature has stored must go even if the daemon now runs
without it, and this is the one place to check that nothing is missed.
"""

import re
from contextlib import suppress

import orjson

from swarm.core.text import Json
from swarm.core.users import folder_of
from swarm.features.memory import revisions, transcripts
from swarm.features.retention.queries import remove_tree
from swarm.features.users import holdings
from swarm.features.users.holdings import Names, runs_of
from swarm.store import endings, kv
from swarm.store.base import Tx, marks

TABLES = ("grants", "firings", "readers", "user_usage")  # that have a `user_id`, besides `runs`
_BATCH = 100  # trees in one transaction


async def stop_sources(tx: Tx, names: Names) -> int:
    """Remove what would start further runs. Gives the number of jobs."""
    for job in (jobs := await holdings.jobs(tx, names)):
        await tx.run("DELETE FROM schedules WHERE name = ?", job.name)
        await tx.run("DELETE FROM ticks WHERE schedule = ?", job.name)
    await tx.run(f"DELETE FROM firings WHERE user_id IN ({marks(names)})", *names)
    for table in ("pairings", "chat_users"):
        await tx.run(f"DELETE FROM {table} WHERE bridge || ':' || person IN ({marks(names)})", *names)
    for seq, payload in await tx.all("SELECT seq, payload FROM dead_letters"):
        if _user_in(payload) in names:
            await tx.run("DELETE FROM dead_letters WHERE seq = ?", seq)
    return len(jobs)


async def cancel_runs(tx: Tx, names: Names) -> bool:
    """Cancel the next unfinished trees, the newest first so that none gets its turn. False once all have ended."""
    unfinished = f"FROM runs WHERE {runs_of(names)} AND finished IS NULL"
    sql = f"SELECT id {unfinished} AND depth = 0 AND cancel IS NULL ORDER BY seq DESC LIMIT ?"
    for (run,) in await tx.all(sql, *names, _BATCH):
        await endings.cancel(tx, run, "its user was forgotten")
    return bool(await tx.value(f"SELECT 1 {unfinished} LIMIT 1", *names))


async def shared_changes(tx: Tx, names: Names) -> list[Json]:
    """What the user's runs wrote in memory files and skills that others share."""
    own = set(await holdings.recorded_files(tx, names))
    sql = f"SELECT id, path FROM revisions WHERE run IN (SELECT id FROM runs WHERE {runs_of(names)}) ORDER BY id"
    return [{"revision": id, "path": path} for id, path in await tx.all(sql, *names) if path not in own]


async def agents_used(tx: Tx, names: Names) -> list[str]:
    return [
        row[0] for row in await tx.all(f"SELECT DISTINCT agent FROM runs WHERE {runs_of(names)} ORDER BY 1", *names)
    ]


async def remove_runs(tx: Tx, names: Names) -> int:
    """Remove the next trees that have ended, with their sessions. Gives how many runs that was."""
    sql = f"SELECT id FROM runs WHERE {runs_of(names)} AND depth = 0 AND finished IS NOT NULL LIMIT ?"
    removed = 0
    for (root,) in await tx.all(sql, *names, _BATCH):
        await tx.run(
            "UPDATE schedules SET report = NULL WHERE name IN (SELECT schedule FROM ticks WHERE run = ?)", root
        )
        await tx.run("DELETE FROM ticks WHERE run = ?", root)
        for (run,) in await tx.all("SELECT id FROM runs WHERE root = ?", root):
            await _remove_unsent(tx, run)
            removed += 1
        for (request,) in await tx.all("SELECT a.id FROM approvals a JOIN runs r ON r.id = a.run WHERE root = ?", root):
            await _remove_unsent(tx, request)
        await remove_tree(tx, root)
    return removed


async def remove_files(tx: Tx, names: Names, is_mirrored: bool) -> None:
    for path in await holdings.recorded_files(tx, names):
        await revisions.erase(tx, path, tell_mirrors=is_mirrored)
    for path in await revisions.paths(tx, ""):  # the absolute ones, such as a SOUL.md in the user's own workspace
        if any(f"/user-workspaces/{folder_of(name)}/" in path for name in names):
            await revisions.erase(tx, path, tell_mirrors=False)


async def remove_rest(tx: Tx, names: Names) -> None:
    await transcripts.erase(tx, names)
    for (address,) in await tx.all(f"SELECT address FROM readers WHERE user_id IN ({marks(names)})", *names):
        await tx.run("DELETE FROM outbox WHERE address = ?", address)
        await tx.run("DELETE FROM chat_posts WHERE address = ?", address)
        for kind in ("readers", "thread", "asking", "approved"):
            await kv.forget(tx, f"chat:{kind}:{address}")
        await tx.run("DELETE FROM counters WHERE name = ?", f"chat:sessions:{address}")
    for table in TABLES:
        await tx.run(f"DELETE FROM {table} WHERE user_id IN ({marks(names)})", *names)
    for ending in (f":user:{name}" for name in names):  # the marks that an alert about a cap was sent
        await tx.run("DELETE FROM facts WHERE substr(name, length(name) - ? + 1) = ?", len(ending), ending)
    tx.signal("forgotten")
    about_them = re.compile(f"User ({'|'.join(map(re.escape, names))}) of ")
    if alerts := await kv.get(tx, "alerts"):
        await kv.put(tx, "alerts", [alert for alert in alerts if not about_them.match(alert["text"])])


async def _remove_unsent(tx: Tx, id: str) -> None:
    """The outbox's messages about a run or a request, whose JSON opens with its id, and those that a run wrote."""
    start = b'{"id":"%b",' % id.encode()
    await tx.run("DELETE FROM outbox WHERE substr(payload, 1, ?) = ? OR author = ?", len(start), start, id)


def _user_in(payload: bytes) -> object:
    with suppress(ValueError, AttributeError):
        return orjson.loads(payload).get("user")
    return None
