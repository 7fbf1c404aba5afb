"""What the dashboard is told, on both stores."""

import sqlite3
from contextlib import closing

import pytest

from swarm.core.capacity import AgentRoom, Capacity
from swarm.features.http.dashboard import queries
from swarm.store import feed, leases, overview, results
from swarm.store.schema import migrations
from swarm.store.scope import Scope
from swarm.store.sqlite import SqliteTx
from tests.features.http.history import add_past
from tests.support.model import call, say
from tests.support.waiting import eventually


@pytest.mark.both_stores
def test_live_trees_past_tasks_and_their_iterations(site, model, gate, monkeypatch):
    async def fill():
        await site.node.store.write(add_past, 28)

    model.on("split", call("delegate", task="quick") + call("delegate", task="slow"))
    model.on("slow", say("done").after(gate))
    site.configure({"budget": {"iterations": 60, "tokens": 90_000}}, mask=["hunter2-hunter2"])
    site.start()
    site.inside(fill())
    id = site.submit("split hunter2-hunter2", budget={"iterations": 7})
    eventually(lambda: model.asked("slow"))
    eventually(lambda: site.ask("dashboard.live")["queue"] == {"running": 1, "waiting": 1, "queued": 0})
    (tree,) = site.ask("dashboard.live")["trees"]
    assert [(each["prompt"], each["budget"]["iterations"]) for each in tree["runs"]] == [
        ("split [secret]", 7),
        ("quick", 50),
        ("slow", 50),
    ]
    assert site.ask("dashboard.run", id=id)["budget"] == {"iterations": 7, "tokens": 90_000}
    monkeypatch.setattr("swarm.features.http.dashboard.operations._RUNS_OF_A_TREE", 2)
    (tree,) = site.ask("dashboard.live")["trees"]
    assert (tree["runs"][1]["prompt"], tree["more"]) == ("slow", 1)
    first = site.ask("dashboard.tasks", agent="main", status="completed")
    rest = site.ask("dashboard.tasks", before=first["older"])
    assert [each["id"] for each in first["tasks"] + rest["tasks"]] == [f"past-{n}" for n in range(28, 0, -1)]
    assert rest["older"] is None and site.ask("dashboard.tasks", agent="other")["tasks"] == []
    assert site.ask("dashboard.iterations") == [[1, 7], [2, 7], [3, 7], [4, 7]]


async def test_no_read_walks_the_whole_past():
    """Work is counted in SQLite's own instructions, so this does not depend on the machine."""
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        for script in migrations("sqlite").values():
            connection.executescript(script.read_text())
        await add_past(tx := SqliteTx(connection), 20_000)
        hundreds = []
        connection.set_progress_handler(lambda: hundreds.append(1), 100)
        for read, *arguments in [
            (queries.live, 25, 20),
            (queries.tasks, 25, None, None, None),
            (queries.tasks, 25, "main", "completed", 100),
            (queries.tasks, 25, "other", None, None),
            (queries.tasks, 25, None, "failed", None),
            (results.listing, 25, "other"),
            (results.listing, 25, None, None, None, ann := Scope(("ann", "telegram:1"), ("main",))),
            (queries.tasks, 25, None, None, None, ann),
            (queries.live, 25, 20, ann),
            (overview.unfinished, ann),
            (results.listing, 25, None, "failed"),
            (leases.claim, "worker", Capacity(0, {"main": AgentRoom()})),
            (queries.run, "past-9"),
            (queries.iterations, 100),
            (overview.unfinished,),
            (feed.page, "past-9", 0),
        ]:
            hundreds.clear()
            await read(tx, *arguments)
            assert len(hundreds) < 100, read
