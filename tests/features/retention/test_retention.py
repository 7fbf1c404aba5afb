import pytest

from swarm import Context, tool
from swarm.features.retention import queries
from swarm.store import journal
from tests.support.model import call, say
from tests.support.waiting import eventually


def test_a_task_id_that_is_used_again_gives_its_calls_new_keys(site, model):
    @tool(effect="idempotent")
    async def pay(context: Context) -> str:
        """Pay."""
        return f"{context.call_id} {context.key}"

    async def prune():
        await site.node.store.write(queries.prune, 0, 0)

    model.on("go", call("pay"), lambda request: say(request.last))
    site.start([pay])
    first = site.run("go", id="invoice")["output"].split()
    site.inside(prune())
    again = site.run("go", id="invoice")["output"].split()
    assert first[0] == again[0] and first[1] != again[1]


@pytest.mark.parametrize("store_setting", ["sqlite"], indirect=True)
def test_it_removes_old_trees_whole_and_keeps_sessions_in_use(site, model, monkeypatch):
    async def age(tx):
        await tx.run("UPDATE runs SET created = created - 1e6, finished = finished - 1e6")
        await tx.run("UPDATE journal SET at = at - 1e6")

    async def make_old():
        await site.node.store.write(age)

    async def mentions(tx, runs):
        """The tables that have a row about one of these runs."""
        tables = [name for (name,) in await tx.all("SELECT name FROM sqlite_master WHERE type = 'table'")]
        rows = {name: [tuple(row) for row in await tx.all(f"SELECT * FROM {name}")] for name in tables}
        return {name for name in tables if any(run in row for row in rows[name] for run in runs)}

    monkeypatch.setattr("swarm.features.memory.wiring._GATHER_SECONDS", 0.01)
    site.configure({"tools": ["delegate", "ask_user"]})
    model.on("the parent", call("delegate", task="job"), say("done"))
    model.on("job", call("ask_user", question="Which?"), say("done"))
    site.start()
    id = site.submit("the parent", session="old")
    eventually(lambda: site.ask("approvals.list"))
    site.ask("approvals.answer", id=id, text="That one.")
    tree = [id, *site.wait(id)["children"]]
    eventually(lambda: site.read(mentions, tree) >= {"runs", "journal", "approvals", "archive"})
    kept = [site.run("hello", session="used")["id"]]
    site.inside(make_old())
    kept.insert(0, site.run("hello again", session="used")["id"])
    site.stop()
    site.configure(retention={"keep": "1d"})
    site.start()
    eventually(lambda: [run["id"] for run in site.ask("runs")] == kept)
    assert site.read(journal.session_id, "main", "old") is None
    assert site.read(mentions, tree) == set()
