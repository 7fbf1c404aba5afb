"""What the dashboard is told, on both stores."""

import random
import sqlite3
from contextlib import closing

import pytest

from swarm.core.capacity import AgentRoom, Capacity
from swarm.core.task import Origin, Task
from swarm.features.http.dashboard import conversations, finding, markdown, queries
from swarm.features.http.dashboard.finding import Wanted
from swarm.store import feed, leases, overview, results
from swarm.store.schema import migrations
from swarm.store.scope import EVERYTHING, Scope
from swarm.store.sqlite import SqliteTx
from tests.features.http.history import add_past, write
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually


@pytest.mark.both_stores
def test_live_trees_past_tasks_and_their_iterations(site, model, gate, monkeypatch):
    model.on("split", call("delegate", task="quick") + call("delegate", task="slow"))
    model.on("slow", say("done").after(gate))
    site.configure({"budget": {"iterations": 60, "tokens": 90_000}}, mask=["hunter2-hunter2"])
    site.start()
    write(site, add_past, 28)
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


@pytest.mark.both_stores
def test_tasks_are_found_and_their_rows_tell_of_the_whole_tree(site, model, monkeypatch):
    def ids(**wanted):
        return [each["id"] for each in site.ask("dashboard.tasks", **wanted)["tasks"]]

    def row(id):
        return site.ask("dashboard.tasks", words=id)["tasks"][0]

    model.on("split", call("delegate", task="count herrings") + call("delegate", task="break"), say("Zürich"))
    model.on("break", Raw('{"error": {"message": "no such parameter"}}', 400))
    model.on("pass it on", call("delegate", task="risk it"))
    model.on("risk it", call("shell", command="touch x"))
    price = {"default": {"price": {"input": 1000, "output": 1000}}}
    site.configure({"tools": ["delegate", "shell"]}, models=price, users={"ann": {"accounts": ["telegram:1"]}})
    site.start()
    tree = site.run("split the catch", id="tree", user="ann")
    hook = site.wait(site.admit(Task(id="tree-hook", prompt="the catch: 100% 'fresh'"), Origin("webhook:shop")))
    site.submit("pass it on", id="held")
    eventually(lambda: row("held")["child_waits_for"] == "an approval")
    for wanted, expected in [
        ({"words": "CATCH"}, ["tree-hook", "tree"]),
        ({"words": "herring count"}, ["tree"]),
        ({"words": "zurich"}, ["tree"]),
        ({"words": "catch herring"}, []),
        ({"words": "100% 'fresh' \"\0"}, ["tree-hook"]),
        ({"words": "%"}, []),
        ({"words": " tree "}, ["tree", "tree-hook"]),
        ({"words": "tre"}, []),
        ({"words": tree["children"][1][:8]}, tree["children"][1:]),
        ({"words": "catch", "user": "telegram:1"}, ["tree"]),
        ({"user": "bob"}, []),
        ({"source": "webhook"}, ["tree-hook"]),
        ({"source": "webhook:shop"}, ["tree-hook"]),
        ({"source": "web"}, []),
        ({"cause": "request"}, ["tree"]),
        ({"cause": "approval"}, ["held"]),
        ({"cause": " Approval"}, ["held"]),
        ({"since": hook["created"]}, ["held", "tree-hook"]),
        ({"until": hook["created"], "words": "catch"}, ["tree"]),
    ]:
        assert ids(**wanted) == expected, wanted
    totals = row("tree")["tree"]
    assert totals["cost"] == pytest.approx(tree["tree_usage"]["cost"]) and totals["cost"] > tree["usage"]["cost"]
    assert (totals["runs"], totals["failed"], row("tree")["unknown_outcomes"]) == (3, 1, 0)
    assert row("zurich")["match"] == {"role": "assistant", "text": "Zürich"}
    for limit in ("operations._PAGE", "finding._MESSAGES"):
        with monkeypatch.context() as patch:
            patch.setattr(f"swarm.features.http.dashboard.{limit}", 1)
            first = site.ask("dashboard.tasks", words="catch")
            assert len(first["tasks"]) == 1 and ids(words="catch", before=first["older"]) == ["tree"]


@pytest.mark.both_stores
def test_conversations_and_settled_requests(site, model):
    def turns(id, **fields):
        return [each["prompt"] for each in site.ask("dashboard.conversation", id=id, **fields)["turns"]]

    def settled(**fields):
        found = site.ask("dashboard.requests", **fields)["settled"]
        return [(each["task"], each["outcome"], each["by"], each["words"]) for each in found]

    model.on("risky", call("shell", command="touch x"), say("done"))
    site.configure({"tools": ["shell"]}, agents={"other": {}})
    site.start()
    site.run("first", id="one", tools=["shell"])
    site.run("not hers", session="one", user="ann")
    site.run("nor his", "other", session="one")
    site.run("alone", user="ann")
    follow_up = site.ask("dashboard.conversation", id="one")["follow_up"]
    assert follow_up == {"session": "one", "user": None, "tools": ["shell"]}
    second = site.ask("web.submit", task={"prompt": "risky", **follow_up}, attended=True)
    (request,) = eventually(lambda: site.ask("dashboard.requests")["open"])
    assert request["task"] == "risky" and site.show(second)["source"] == "http:dashboard"
    site.ask("cancel", id=site.submit("never begun", session="one"))
    site.ask("steer", id=second, text="with care")
    site.ask("approvals.deny", id=second, by="Ann", reason="not today")
    site.wait(second)
    assert turns("one") == turns(second) == ["first", "risky", "never begun"]
    last = site.ask("dashboard.conversation", id="one", limit=2)
    assert last["has_earlier"] and [each["steers"] for each in last["turns"]] == [["with care"], []]
    listed = [(each["opening"], each["prompt"]) for each in site.ask("dashboard.conversations")]
    assert listed == [("first", "never begun"), ("nor his", "nor his"), ("not hers", "not hers")]
    dropped = site.submit("risky too")
    eventually(lambda: site.ask("approvals.list"))
    site.ask("cancel", id=dropped)
    denied = ("risky", "denied", "Ann", "not today")
    assert settled() == [("risky too", "withdrawn", None, None), denied]
    assert settled(outcome="denied") == settled(id=second) == [denied]


@pytest.mark.both_stores
def test_an_approval_says_how_far_it_reached_also_once_its_grant_has_ended(site, model):
    def reach():
        return [(each["span"], each["stands"]) for each in reversed(site.ask("dashboard.requests")["settled"])]

    model.on("go", call("shell", command="true"), say("done"))
    site.configure({"tools": ["shell"]})
    site.start()
    for span, words in ("once", ""), ("session", ", for its session"), ("always", ", for always"):
        id = site.submit("go")
        site.ask("approvals.approve", id=eventually(lambda: site.ask("approvals.list"))[0]["id"], grant=span, by="Ann")
        site.wait(id)
        assert f"'released by Ann{words}'" in str(site.ask("observe.trace", id=id))
    assert reach() == [(None, False), ("session", False), ("always", True)]
    site.ask("approvals.revoke", id=site.ask("dashboard.requests")["settled"][0]["grant"])
    assert reach() == [(None, False), ("session", False), ("always", False)]


@pytest.mark.both_stores
def test_tasks_are_found_by_an_unknown_outcome_anywhere_in_their_tree(site, model):
    def found(**wanted):
        return [each["id"] for each in site.ask("dashboard.tasks", cause="Outcome unknown", **wanted)["tasks"]]

    source = 'import time, swarm\n@swarm.tool\ndef hang() -> None:\n    "Hang."\n    time.sleep(60)'
    (site.folder / "hangs.py").write_text(source)
    model.on("pass it on", call("delegate", task="hang on"), say("done"))
    model.on("hang on", call("hang"), say("done"))
    model.on("risky", call("shell", command="true"), say("done"))
    site.configure({"tools": ["delegate", "hang", "shell"], "plugin_timeout": 0.05}, plugins=["hangs.py"])
    site.start()
    site.run("pass it on", id="tree")
    denied = site.submit("risky")
    eventually(lambda: site.ask("approvals.list"))
    site.ask("approvals.deny", id=denied, reason='"kind":"outcome_unknown"')
    assert site.wait(denied)["warnings"]
    assert found() == found(words="hang") == ["tree"] and found(words="risky") == []


def test_each_attempt_at_a_model_has_its_own_request_also_one_that_was_cancelled(site, model, gate):
    attempts = iter([Raw("overloaded", 503), call("list_files"), say("never").after(gate)])
    model.on("go", lambda _: next(attempts))
    site.configure(models={"default": {"backoff_seconds": 0.01}})
    site.start()
    id = site.submit("go")
    eventually(lambda: len(model.requests) == 3)
    site.ask("cancel", id=id)
    site.wait(id)
    spans = [iteration["children"][0] for iteration in site.ask("observe.trace", id=id)["children"]]
    assert [each["fault"] for each in spans] == ["transient", None, "cancelled"]
    shown = [site.ask("dashboard.replay", run=id, id=each["id"]) for each in spans]
    assert [(each["body"].encode(), each["exact"]) for each in shown] == [(each.raw, True) for each in model.requests]
    assert "overloaded" in shown[0]["reply"]["failure"]["reason"] and shown[1]["reply"]["failure"] is None


def flat(node):
    if isinstance(node, list):
        return "".join(map(flat, node))
    return node if isinstance(node, str) else f"{node['tag']}{node.get('href', '')}({flat(node['children'])})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A\n**b *c*** `d`", "h3(A)p(strong(b em(c)) code(d))"),
        ("|a|b|\n|-|-|\n|1|`x|y`|", "table(tr(th(a)th(b))tr(td(1)td(code(x|y))))"),
        ("```py\n<b>\n```\n> - a", "pre(<b>)blockquote(ul(li(p(a))))"),
        ("<script>x</script> __init__", "p(<script>x</script> __init__)"),
        ("![cat](https://a.example/c.png)", "p(ahttps://a.example/c.png(cat))"),
        ("[x](javascript:alert(1)) [y](/v1/runs)", "p([x](javascript:alert(1)) y (/v1/runs))"),
        ("(see http://a.example/b_(c)).", "p((see ahttp://a.example/b_(c)(http://a.example/b_(c))).)"),
        (">" * 50 + " deep", f"p({'>' * 50} deep)"),
    ],
)
def test_markdown_becomes_a_tree(text, expected):
    assert flat(markdown.tree(text)) == expected


def test_any_markdown_gives_only_links_to_the_web_or_to_mail():
    def links(nodes):
        for node in (each for each in nodes if isinstance(each, dict)):
            yield from [node["href"]] if "href" in node else links(node["children"])

    pieces = [*"[]()<>!*_`|-#\n \\", "](", "\n\n", "1. ", "|-|", "```", "a", "http://a.b", "data:x", "[a](mailto:b)"]
    dice = random.Random(1)
    found = [each for _ in range(300) for each in links(markdown.tree("".join(dice.choices(pieces, k=30))))]
    assert {each.partition(":")[0] for each in found} == {"http", "mailto"}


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
            (finding.tasks, 25, Wanted()),
            (finding.tasks, 25, Wanted(agent="main", status="completed", before=100)),
            (finding.tasks, 25, Wanted(agent="other")),
            (finding.tasks, 25, Wanted(status="failed")),
            (finding.tasks, 25, Wanted(cause="deadline")),
            (finding.tasks, 25, Wanted("past-1")),
            (conversations.around, "past-9", 25, EVERYTHING),
            (queries.requests, None, 25, None, EVERYTHING),
            (results.listing, 25, "other"),
            (results.listing, 25, None, None, None, ann := Scope(("ann", "telegram:1"), ("main",))),
            (finding.tasks, 25, Wanted(scope=ann)),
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
            assert len(hundreds) < 100, (read, arguments)
