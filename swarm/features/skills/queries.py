"""What the store knows of skills: who was shown which version, and what their revisions mean."""

import hashlib

from swarm.core.text import Json
from swarm.features.skills.versions import MAIN
from swarm.store import kv
from swarm.store.base import Tx


async def shown(tx: Tx, path: str) -> dict[str, str]:
    """By reviewer, the digest of the pending version that they were last shown."""
    return await kv.get(tx, _key(path)) or {}


async def note_shown(tx: Tx, path: str, reviewer: str, digest: str) -> None:
    await kv.put(tx, _key(path), await shown(tx, path) | {reviewer: digest})


async def forget_shown(tx: Tx, path: str, reviewer: str | None) -> None:
    """For the one who has settled it. The others may still have that version in mind."""
    others = {each: digest for each, digest in (await shown(tx, path)).items() if each != reviewer}
    await (kv.put(tx, _key(path), others) if others else kv.forget(tx, _key(path)))


async def was_installed(tx: Tx, path: str) -> bool:
    """Whether a pending SKILL.md came by `install`, whatever has edited it since."""
    sql = """SELECT action FROM revisions WHERE path = ? AND settled = 1
             AND (action IN ('install', 'approve', 'reject', 'remove') OR (content IS NULL AND pruned = 0))
             ORDER BY id DESC LIMIT 1"""
    return bool(await tx.value(sql, path) == "install")


async def approvals(tx: Tx, folder: str) -> list[Json]:
    """Each approval into a folder as one change, under the revision that reverts all of it."""
    sql = """SELECT id, path, at, run, action, diff, key FROM revisions
             WHERE path > ? AND path < ? AND settled = 1 AND action = 'approve' ORDER BY id"""
    changes: dict[str, Json] = {}
    for row in await tx.all(sql, f"{folder}/", f"{folder}0"):
        first = {name: row[name] for name in ("id", "path", "at", "run", "action")}
        change = changes.setdefault(row["key"].partition("+")[0], first | {"diff": []})
        change["diff"] += _lines(row["path"].removeprefix(f"{folder}/"), row["diff"])
    return [change | {"diff": "\n".join(change["diff"])} for change in changes.values()]


def _lines(name: str, diff: str) -> list[str]:
    label = "" if name.lower() == MAIN.lower() else f"{name}: "
    return [f"{line[:1]}{label}{line[1:]}" for line in diff.splitlines()]


def _key(path: str) -> str:
    return f"skills:shown:{hashlib.sha256(path.encode()).hexdigest()[:32]}"  # a path may name a user
