"""A task's fields arrive from every source, and its metadata and its tree's caps reach all below it."""

import asyncio
import json

import pytest

import swarm
from swarm.bus.sizes import fit_result
from swarm.core.task import make_task
from swarm.store import results
from tests.features.http.support import events
from tests.support.model import call, say
from tests.support.waiting import eventually

METADATA = {"ticket": "MARK-4471", "none": None, "tags": ["ü", 1.5]}
FIELDS = {"user": "ann", "priority": 3, "metadata": METADATA, "tree": {"runs": 2, "tokens": 90_000}}
TIMES = {"not_before": "2020-01-01T00:00:00+00:00", "deadline": "2099-01-01T00:00:00+00:00"}


def stored(site, id):
    result = site.wait(id)
    assert (result["user"], result["metadata"], result["status"]) == ("ann", METADATA, "completed")
    return site.read(results.task_of, id)[0].model_dump(exclude_none=True)


def test_every_source_and_client_gives_all_the_fields(api, site, broker):
    given, lengths = FIELDS | TIMES, {"delay": "10ms", "deadline": "1h", "prompt": "hello"}
    api.start(
        {"triggers": {"t": {"subject": "tickets.new", "id": "by-{{payload.by}}"} | FIELDS | lengths}},
        bus=broker.setting,
        schedules={"s": {"every": "1d"} | FIELDS | lengths},
    )

    async def by_client(**options):
        async with swarm.Client(site.home.path, **options) as client:
            return await client.submit("hello", **given)

    flags = [
        f"--{name.replace('_', '-')}={each if type(each) is str else json.dumps(each)}" for name, each in given.items()
    ]
    peer = broker.peer()
    peer.publish("swarm.task.main", {"id": "by-bus", "prompt": "hello"} | given)
    peer.publish("tickets.new", {"by": "trigger"})
    eventually(lambda: len(site.ask("runs")) == 2)
    ids = ["by-bus", api.submit({"prompt": "hello"} | given).json["id"]]
    ids += [asyncio.run(by_client(**options)) for options in ({}, {"bus": broker.setting})]
    ids += [site.json(command, "hello", *flags)["id"] for command in ("submit", "run")]
    for id in ids:
        assert stored(site, id).items() >= given.items(), id
    for id in ("by-trigger", site.ask("schedule.run", name="s")["id"]):
        task = stored(site, id)
        assert (
            all(task[name] == FIELDS[name] for name in ("priority", "tree")) and task["not_before"] < task["deadline"]
        )


@pytest.mark.both_stores
def test_metadata_reaches_tools_results_and_events_and_no_model(api, site, model):
    seen = []

    @swarm.tool(effect="read_only")
    async def look(context: swarm.Context) -> str:
        """Look."""
        context.metadata.clear()
        seen.append((context.user, context.metadata, context.session, context.root))
        return "seen"

    model.on("split", call("look"), call("delegate", task="part"), say("done"))
    model.on("part", call("look"), say("done"))
    api.configure(models={"default": {"price": {"input": 1, "output": 2}}})
    site.start([look])
    top = api.submit({"id": "t1", "prompt": "split", "session": "s"} | FIELDS, "?wait").json
    child = site.show(*top["children"])
    assert seen == [("ann", METADATA, "s", "t1"), ("ann", METADATA, child["session"], "t1")]
    assert [(each["parent"], each["root"], each["metadata"]) for each in (top, child)] == [
        (None, "t1", METADATA),
        ("t1", "t1", METADATA),
    ]
    assert child["tree_usage"] == child["usage"] and child["usage"]["cost"] > 0
    assert top["tree_usage"] == {name: used + child["usage"][name] for name, used in top["usage"].items()}
    with api.open("GET", "/v1/runs/t1/events") as response:
        *steps, _ = events(response)
    assert steps and all((each["user"], each["metadata"]) == ("ann", METADATA) for each in steps)
    assert not [request for request in model.requests if "MARK" in str(request.messages) + request.system]


def test_a_cached_result_is_not_reused_under_other_metadata(site, model):
    calls = []

    @swarm.tool(effect="read_only", cache="5m")
    async def ticket(context: swarm.Context) -> str:
        """Read the ticket."""
        calls.append(context.metadata["n"])
        return "read"

    model.on("read", call("ticket"), say("done"))
    site.start([ticket])
    for n in (1, 2, 1):
        site.run("read", metadata={"n": n})
    assert calls == [1, 2]


def test_a_task_lowers_its_trees_caps_and_cannot_raise_them(site, model):
    model.on("split", call("delegate", task="part") + call("delegate", task="part"), say("done"))
    site.configure(limits={"tree_runs": 2})
    site.start()
    for runs, children, cap in [(1, 0, "reached tree.runs (1)"), (9, 1, "reached limits.tree_runs (2)")]:
        assert len(site.run("split", tree={"runs": runs})["children"]) == children
        assert cap in str(model.requests[-1].results)
    top = site.run("split", tree={"iterations": 1})
    assert top["cause"] == site.show(*top["children"])["cause"] == "tree.iterations"
    assert site.run("hello", tree={"tokens": 10})["cause"] == "tree.tokens"
    assert "tree.cost is set" in site.run("hello", tree={"cost": 1})["reason"]


def test_a_result_fits_a_small_message_without_its_metadata():
    fitted = json.loads(fit_result({"id": "t1", "output": "done", "metadata": {"a": "x" * 5000}}, 2048))
    assert (fitted["output"], fitted["metadata"]) == ("done", None)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"metadata": ["a"]}, "metadata: Input should be a valid dict"),
        ({"metadata": {"a": "x" * 16_384}}, "the limit is 16,384"),
        ({"metadata": json.loads('{"a":' * 33 + "1" + "}" * 33)}, "more than 32 levels"),
        ({"metadata": {"a": "\ud800"}}, "is not JSON"),
        ({"tree": {"run": 1}}, "Did you mean 'runs'"),
        ({"tree": {"runs": 0}}, "tree.runs"),
    ],
)
def test_mistakes_are_named(fields, words):
    with pytest.raises(swarm.Refused, match=words):
        make_task({"prompt": "hello"} | fields)
