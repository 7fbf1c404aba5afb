import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from swarm.features.observe import gauges, metrics
from swarm.store import outbox
from swarm.store.outbox import Destination
from tests.support.model import Raw, call, say
from tests.support.waiting import eventually


def scrape(site):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families(site.ask("observe.metrics"))
    return {
        (each.name.removeprefix("swarm_"), *(value for _, value in sorted(each.labels.items()))): each.value
        for family in families
        for each in family.samples
    }


@pytest.mark.both_stores
def test_metrics_agree_with_the_runs_and_count_nothing_twice(site, strict, gate):
    site.configure(models={"default": {"base_url": strict.url, "price": {"input": 1, "output": 2}}})
    strict.on("look", call("list_files", path=".") + call("made_up"), say("done").after(0.15))
    strict.on("fail", Raw("no", 400))
    strict.on("hold", say("done").after(gate))
    site.start()
    usage = site.run("look")["usage"]
    scrape(site)
    site.run("fail")
    site.submit("hold", session="s"), site.submit("behind", session="s")
    eventually(lambda: strict.asked("hold"))
    found = scrape(site)
    expected = {
        ("runs_ended_total", "completed"): 1,
        ("runs_ended_total", "failed"): 1,
        ("runs", "main", "running"): 1,
        ("runs", "main", "queued"): 1,
        ("queue_depth",): 1,
        ("iterations_total", "main"): 2,
        ("input_tokens_total", "main"): usage["input_tokens"],
        ("output_tokens_total", "main"): usage["output_tokens"],
        ("cost_total", "main"): usage["cost"],
        ("cache_share", "main"): usage["cached_tokens"] / usage["input_tokens"],
        ("run_iterations_count", "main"): 2,
        ("run_iterations_sum", "main"): 2,
        ("model_seconds_count", "default"): 2,
        ("tool_seconds_count", "list_files"): 1,
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert usage["cached_tokens"] and found["model_seconds_sum", "default"] > 0.14
    assert not any("made_up" in key for key in found)


def test_labels_are_bounded_and_counters_outlast_a_restart(site, model, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_LABEL_VALUES", 1)
    site.configure(agents={"gone": {}})
    model.on("look", call("list_files", path="."), call("read_file", path="x"), say("done"))
    site.start()
    site.run("hello", "gone"), site.run("hello", session="s")
    site.stop()
    site.configure()
    site.start()
    site.run("look", session="s")
    found = scrape(site)
    assert (found["runs_ended_total", "completed"], found["iterations_total", "(other)"]) == (3, 1)
    assert found["model_seconds_count", "default"] == 3
    assert [key[1] for key in found if key[0] == "tool_seconds_count"] == ["list_files", "(other)"]


@pytest.mark.both_stores
def test_what_is_late_shows_as_lag(site):
    async def fall_behind(tx):
        tx.now -= 100
        await outbox.add(tx, Destination("unserved"), "text", b"hello")
        await tx.run("INSERT INTO schedules (name, agent, created, next_at) VALUES ('s', 'main', 0, ?)", tx.now - 100)

    async def prepare():
        await site.node.sources.stop("ticker")
        await site.node.store.write(fall_behind)

    site.start()
    assert "event loop lag" not in site.node.services.names
    site.inside(prepare())
    found = scrape(site)
    assert found["outbox_letters", "unserved"] == 1
    assert 100 <= found["outbox_age_seconds",] < 200 <= found["schedule_lag_seconds",]
    site.loop.call_soon_threadsafe(time.sleep, 2.3)
    eventually(lambda: scrape(site)["event_loop_lag_seconds_sum",] > 0.25)


async def test_no_gauge_reads_the_runs_that_have_ended(store):
    plans = []

    class Explaining:
        def __init__(self, tx):
            self.tx, self.now = tx, tx.now

        def __getattr__(self, method):
            async def query(sql, *values):
                plans.extend(row["detail"] for row in await self.tx.all(f"EXPLAIN QUERY PLAN {sql}", *values))
                return await getattr(self.tx, method)(sql, *values)

            return query

    await store.read(lambda tx: gauges.read(Explaining(tx), ["main"]))
    scans = [plan for plan in plans if plan.startswith(("SCAN runs", "SCAN r ", "SCAN journal")) or plan == "SCAN r"]
    assert scans == ["SCAN runs USING INDEX runs_in_line"]


@pytest.mark.both_stores
def test_metrics_say_what_waits_and_for_how_long(site, model):
    site.configure({"tools": ["shell"]})
    model.on("ask", call("shell", command="true"), say("done"))
    model.on("away", Raw("later", 429, {"Retry-After": "600"}))
    site.start()
    names = [("approvals_open",), ("runs_held", "approval"), ("runs_held", "session"), ("runs_held", "model")]
    ages = [("approval_age_seconds",), ("queue_age_seconds",)]
    assert {scrape(site)[key] for key in (*names, *ages)} == {0}
    site.submit("ask", id="asking", session="s"), site.submit("behind", id="behind", session="s")
    eventually(lambda: site.ask("approvals.list"))
    site.submit("away")
    eventually(lambda: [scrape(site)[key] for key in names] == [1, 1, 1, 1])
    site.execute("UPDATE approvals SET created = created - 1000")
    site.execute("UPDATE runs SET created = created - 9000 WHERE id = 'asking'")
    site.execute("UPDATE runs SET created = created - 2000 WHERE id = 'behind'")
    assert [scrape(site)[key] // 1000 for key in ages] == [1, 2]
    site.ask("bulk.cancel")
    eventually(lambda: {scrape(site)[key] for key in (*names, *ages)} == {0})
