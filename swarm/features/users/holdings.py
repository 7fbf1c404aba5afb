"""Finding what is stored under a user's names."""

from collections.abc import Sequence
from pathlib import Path

import orjson

from swarm.config.home import Home
from swarm.core.text import Json
from swarm.core.users import folder_of
from swarm.features.memory import archive, disk, mirror, revisions, transcripts
from swarm.features.schedules import queries as schedules
from swarm.features.schedules.jobs import Job, job_of
from swarm.store import journal, results
from swarm.store.base import Row, Tx, marks

Names = Sequence[str]


def runs_of(names: Names) -> str:
    """A condition on `runs`, which takes the names as its values. It matches the index `runs_by_user`."""
    return f"user_id <> '' AND user_id || '' IN ({marks(names)})"


async def activity(tx: Tx) -> Sequence[Row]:
    sql = """SELECT user_id, count(*) AS runs, max(created) AS latest, sum(input_tokens + output_tokens) AS tokens,
                    sum(cost) AS cost FROM runs WHERE user_id <> '' GROUP BY user_id"""
    return await tx.all(sql)


async def is_stored(tx: Tx, names: Names) -> bool:
    among = f"user_id IN ({marks(names)})"
    sql = f"""SELECT 1 FROM runs WHERE {runs_of(names)}
              UNION ALL SELECT 1 FROM user_usage WHERE {among} UNION ALL SELECT 1 FROM readers WHERE {among} LIMIT 1"""
    has_rows = await tx.value(sql, *names, *names, *names)
    return bool(has_rows or await jobs(tx, names) or await transcripts.sessions_of(tx, names))


async def records(tx: Tx, names: Names, after: int, limit: int) -> list[Json]:
    """The next runs, oldest first, each with its task and what was said in it."""
    sql = f"SELECT * FROM runs WHERE {runs_of(names)} AND seq > ? ORDER BY seq LIMIT ?"
    return [await _record(tx, row) for row in await tx.all(sql, *names, after, limit)]


async def jobs(tx: Tx, names: Names) -> list[Job]:
    """Those that agents have set for the user."""
    agents = [row[0] for row in await tx.all("SELECT DISTINCT agent FROM schedules")]
    found = (job_of(state, {}) for state in await schedules.of_agents(tx, agents))
    return [job for job in found if job and job.origin.user in names]


async def recorded_files(tx: Tx, names: Names) -> list[str]:
    """The memory files and skills of the user's own that have revisions."""
    paths = [path for top in disk.FOLDERS for path in await revisions.paths(tx, top)]
    return [path for path in paths if any(_is_below(path, each) for each in _patterns(names))]


def folders(home: Home, names: Names) -> list[Path]:
    """Those of the user's memory files and skills on this host, with any copies that were set aside."""
    tops = (home.path, home.path / mirror.CONFLICTS)
    return [folder for top in tops for pattern in _patterns(names) for folder in sorted(top.glob(pattern))]


def workspaces(home: Home, names: Names) -> list[Path]:
    return [folder for name in names if (folder := home.workspaces_of(name)).exists()]


def _patterns(names: Names) -> list[str]:
    tops = (f"{disk.MEMORY}/*/users", f"{disk.LIVE}/{disk.OF_USERS}", f"{disk.PENDING}/{disk.OF_USERS}")
    return [f"{top}/{folder_of(name)}" for top in tops for name in names]


def _is_below(path: str, pattern: str) -> bool:
    return Path(*Path(path).parts[: pattern.count("/") + 1]).match(pattern)


async def _record(tx: Tx, run: Row) -> Json:
    task = await tx.value("SELECT task FROM tasks WHERE run = ?", run["id"])
    sql = "SELECT at, kind, body, whole FROM journal WHERE session = ? AND run = ? ORDER BY id"
    lines = await tx.all(sql, await journal.session_id(tx, run["agent"], run["session"]), run["id"])
    messages = archive.transcript_of((at, journal.decoded(*entry)) for at, *entry in lines)
    return await results.show(tx, run["id"]) | {"seq": run["seq"], "task": orjson.loads(task), "messages": messages}
