"""Records what this version stores and offers: `python -m tests.released.record`, once for each release.

A state folder and a PostgreSQL dump each hold finished and unfinished runs of every kind. Beside each is
`expected.json`, which is what this version read from it. `surface.json` is the public surface.
"""

import hashlib
import json
import re
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import swarm
from tests.released import midway, surface
from tests.support.model import ScriptedModel, call, say
from tests.support.postgres import Postgres
from tests.support.site import ROOT, Site
from tests.support.waiting import eventually

FINISHED = ("tree", "long", "planned", "exhausted")
UNFINISHED = ("asking", "interrupted", "queued")


def prepare(site, model):
    """The configuration and the scripts, which later versions use to finish the runs."""
    site.configure(
        {
            "tools": ["files", "shell", "memory", "delegate", "recall"],
            "permissions": {"shell": "allow", "write_file": "ask"},
            "approvals": {"expire": "36500d"},
        },
        models={"default": {"context_window": 8000}},
        agents={"planner": {"strategy": "plan", "workspace": "work", "skills": {"learn": False}}} | midway.AGENTS,
        limits={"lease_seconds": 3},
        schedules={"digest": {"agent": "main", "at": "2999-01-01T09:00", "timezone": "UTC", "prompt": "digest"}},
    )
    listing = {"id": "all", "tool": "list_files", "arguments": {}}
    model.on("[tree]", call("delegate", task="[child]"), say("It ships Friday."))
    model.on("[child]", call("memory", action="add", text="Order 4471 is a kettle."), say("Noted: Füße, 日本."))
    model.on("[long]", call("shell", command="seq 2500"), call("shell", command="seq 2 2501"), say("Counted."))
    model.on("[planned]", call("run_plan", steps=[listing]), say("Listed."))
    model.on("[exhausted]", call("list_files"))
    model.on("[asking]", call("write_file", path="approved.txt", content="yes"), say("Written."))
    model.on("[interrupted]", call("list_files"), say("Went on."))
    model.on("[queued]", say("Began."))
    midway.prepare(site, model)


def read(site):
    """What users can see of the finished work."""
    ids = [id for top in FINISHED for id in (top, *site.show(top)["children"])]
    replays = {
        id: [site.ask("observe.replay", id=id, iteration=n + 1) for n in range(site.show(id)["iterations"])]
        for id in ids
    }
    return {
        "results": {id: site.show(id) for id in ids},
        "requests": {id: [_digest(each["body"].encode()) for each in asked] for id, asked in replays.items()},
        "found": sorted(hit["session"] for hit in site.ask("memory.search", query="Friday")),
        "memory": site.ask("memory.show")["text"],
        "revisions": [revision["run"] for revision in site.ask("memory.log")],
        "ticks": [tick["run"] for tick in site.ask("schedule.history")],
    }


def migration_digests():
    return {path.name: _digest(path.read_bytes()) for path in sorted(ROOT.glob("swarm/store/migrations/*.sql"))}


def _digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def record(site, model, target):
    """Leave runs in the store, as a crash does."""
    prepare(site, model)
    model.on("[interrupted]", call("list_files"), say("Never heard.").after(threading.Event()))
    site.serve()
    for id in FINISHED:
        site.run(f"[{id}]", "planner" if id == "planned" else "main", id=id, budget={"iterations": 4})
    assert any(type(entry).__name__ == "Compressed" for entry in site.entries("long"))
    site.wait(site.ask("schedule.run", name="digest")["id"])
    midway.reach(site)
    for id in UNFINISHED:
        site.submit(f"[{id}]", id=id, session="asking" if id == "asking" else "shared")
    eventually(lambda: site.ask("approvals.list", id="asking") and model.in_flight)
    expected = read(site) | {"migrations": migration_digests(), "midway": list(midway.AGENTS)}
    site.kill()
    shutil.copytree(site.home.path / "memory", target / "home/memory", ignore=shutil.ignore_patterns("*.lock"))
    (target / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def record_sqlite(target):
    with installation() as (site, model):
        record(site, model, target)
        with closing(sqlite3.connect(site.home.database, isolation_level=None)) as database:
            database.execute("UPDATE workers SET host = 'host'")
            database.execute("VACUUM INTO ?", [str(target / "home/swarm.db")])


def record_postgres(target):
    with Postgres() as server, installation(url := server.create()) as (site, model):
        record(site, model, target)
        server.sql("UPDATE workers SET host = 'host'", url)
        # Comments name the server's build, and only a recent psql knows `\restrict`.
        (target / "dump.sql").write_text(re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", server.dump(url)))


def record_surface(target):
    lines = {}
    for part in surface.PARTS:
        with installation() as (site, model):
            lines[part.__name__] = sorted(set(part(site, model)))
    (target / "surface.json").write_text(json.dumps(lines, indent=0) + "\n")


@contextmanager
def installation(store="sqlite"):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(ScriptedModel()) as model,
        closing(Site(Path(folder), model, store)) as site,
    ):
        yield site, model


if __name__ == "__main__":
    release = Path(__file__).with_name(swarm.__version__)
    record_sqlite(release)
    record_postgres(release / "postgres")
    record_surface(release)
