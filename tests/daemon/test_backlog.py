"""A backlog under trouble at the provider."""

import time
from collections import Counter

import pytest

from swarm.store import leases
from tests.support.limiters import Bucket
from tests.support.model import Raw, call, say
from tests.support.queueing import backlog, reason_of, statuses
from tests.support.strict import error
from tests.support.waiting import eventually

QUICK = {"backoff_seconds": 0.05}


class Provider:
    """Answers every task whose prompt has `go`, unless it is set to `fail`."""

    def __init__(self, model):
        self.fail, self.failed = None, 0
        model.on("go", self)

    def __call__(self, request):
        self.failed += self.fail is not None
        return self.fail or say("done")


@pytest.fixture
def provider(model):
    return Provider(model)


def alerts(site):
    return [alert["text"] for alert in site.ask("daemon.status")["alerts"]]


@pytest.mark.both_stores
@pytest.mark.parametrize("status", [401, 402])
def test_a_refused_account_holds_the_work_with_one_alert_also_through_a_restart(site, provider, status):
    site.configure(models={"default": QUICK | {"outage_seconds": 0.01}}, limits={"concurrent_runs": 16})
    site.start()
    site.run("go")
    provider.fail = error(status)
    ids = backlog(site, 100)
    eventually(lambda: provider.failed > 20)
    site.stop()
    site.start()
    eventually(lambda: provider.failed > 45)
    assert "failed" not in statuses(site)
    eventually(lambda: reason_of(site, ids[50]) == "model")
    assert f"status {status}" in site.ask("daemon.status")["models"]["default"]["trouble"]
    provider.fail = None
    eventually(lambda: statuses(site) == {"completed": 101})
    (alert,) = alerts(site)
    assert f"model default: status {status}" in alert


def test_each_spell_of_refusals_has_its_alert_and_a_run_under_way_outlasts_it(site, model, provider):
    site.configure(models={"default": QUICK})
    model.on("long", call("list_files"), provider)
    site.start()
    for spell in (1, 2):
        provider.fail = error(401)
        id = site.submit("long") if spell == 1 else site.submit("go")
        eventually(lambda spell=spell, id=id: len(alerts(site)) == spell and reason_of(site, id) == "model")
        provider.fail = None
        assert site.wait(id)["output"] == "done"


def test_a_key_that_never_worked_fails_its_tasks_at_once(site, provider):
    provider.fail = error(401)
    site.start()
    backlog(site, 40)
    eventually(lambda: statuses(site) == {"failed": 40})


def test_a_run_with_no_daemon_does_not_wait_for_its_key(site, provider):
    site.cli("run", "go")
    provider.fail = error(401)
    assert "api_key" in site.cli("run", "go", code=1).stderr


def test_a_reload_with_a_new_key_frees_what_was_held(site, model):
    site.configure(models={"default": {"api_key": "sk-old-key"}})
    site.start()
    site.run("hello")
    model.on("go", lambda request: error(401) if "old" in request.headers["Authorization"] else say("done"))
    ids = backlog(site, 30)
    eventually(lambda: reason_of(site, ids[20]) == "model")
    site.configure(models={"default": {"api_key": "sk-new-key"}})
    site.ask("daemon.reload")
    eventually(lambda: statuses(site) == {"completed": 31})


@pytest.mark.both_stores
def test_an_outage_beyond_its_limit_fails_only_runs_that_had_begun(site, provider):
    site.configure(models={"default": QUICK | {"outage_seconds": 0.3}}, limits={"concurrent_runs": 8})
    provider.fail = error(503)
    site.start()
    backlog(site, 100)
    eventually(lambda: statuses(site).get("failed") == 8)
    before = provider.failed
    eventually(lambda: provider.failed > before + 20)
    assert 'swarm_model_away{model="default"} 1.0' in site.ask("observe.metrics")
    eventually(lambda: 'swarm_runs_held{reason="model"} 92.0' in site.ask("observe.metrics"))
    provider.fail = None
    eventually(lambda: statuses(site) == {"failed": 8, "completed": 92})


def test_the_tasks_of_a_graph_are_held_too(site, provider):
    graph = {"strategy": "graph", "graph": {"nodes": {"first": {"agent": "main"}}}}
    site.configure(models={"default": QUICK | {"outage_seconds": 0.2}}, agents={"flow": graph})
    site.start()
    provider.fail = error(503)
    assert site.run("go", "main")["cause"] == "transient"
    ids = backlog(site, 30, agent="flow")
    before = provider.failed
    eventually(lambda: provider.failed > before + 15)
    provider.fail = None
    assert {site.wait(id)["status"] for id in ids} == {"completed"}


def test_a_limit_on_requests_is_found_and_fails_no_task(site, model):
    bucket, refused = Bucket(50, 0.5), []
    model.on("go", lambda request: say("done") if bucket(time.monotonic()) else refused.append(1) or error(429))
    site.configure(models={"default": {"outage_seconds": 1}})
    site.start()
    backlog(site, 200)
    eventually(lambda: statuses(site).keys() <= {"completed", "failed"})
    assert statuses(site) == {"completed": 200} and len(refused) < 100


def test_tasks_beyond_the_rate_stay_queued_and_an_urgent_one_is_next(site, model):
    site.configure(models={"default": {"rate": {"requests": 30}}})
    site.start()
    ids = backlog(site, 20)
    site.wait(ids[0])
    eventually(lambda: reason_of(site, ids[-1]) == "rate")
    assert "models.default.rate" in site.cli("show", ids[-1]).stdout
    assert "of main for its turn on model default" in site.cli("status").stdout
    urgent, before = site.submit("urgent", priority=1), len(model.requests)
    site.wait(urgent)
    assert "urgent" in [request.task for request in model.requests[: before + 2]]
    assert statuses(site)["queued"] > 10
    assert len(site.json("cancel", "--cause", "rate", "--dry-run")["runs"]) > 10


def test_a_run_that_has_used_up_the_tokens_waits_without_a_slot(site, model):
    site.configure(models={"default": {"rate": {"tokens": 20_000}}})
    model.on("go", lambda request: say("", usage=(19_000, 10), calls=call("list_files").calls), say("done"))
    site.start()
    id = site.submit("go")
    eventually(lambda: site.show(id)["status"] == "waiting" and reason_of(site, id) == "rate")
    site.configure(models={"default": {"rate": {"tokens": 200_000}}})
    site.ask("daemon.reload")
    assert site.wait(id)["output"] == "done"


def test_the_providers_headers_set_the_pace(site, model):
    headers = {"limit": "60", "remaining": "0", "reset": "1m0s"}
    body = 'data: {"choices": [{"delta": {"content": "done"}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'
    model.on("go", Raw(body, headers={f"X-RateLimit-{name}-Requests": value for name, value in headers.items()}))
    site.start()
    site.run("go")
    assert 50 < site.ask("daemon.status")["models"]["default"]["pace"] <= 60


@pytest.mark.slow
@pytest.mark.parametrize(("slots", "status"), [(4, 500), (256, 403)])
def test_tasks_whose_own_requests_fail_do_not_hold_the_others_and_fail_alone(site, model, slots, status):
    site.configure(models={"default": QUICK}, limits={"concurrent_runs": slots})
    model.on("bad", error(status))
    site.start()
    site.run("good")
    bad = backlog(site, 20, "bad")
    eventually(lambda: site.ask("daemon.status")["models"]["default"]["trouble"])
    assert site.run("good")["status"] == "completed"
    eventually(lambda: site.run("good")["status"] == "completed" and statuses(site).get("failed") == 20)
    assert "while the model answered others" in site.show(bad[0])["reason"]


def test_a_full_model_leaves_the_slots_to_others(site, model, gate):
    models = {"default": {"concurrent": 1}, "idle": {"base_url": model.url, "model": "idle"}}
    site.configure(models=models, agents={"other": {"model": "idle"}}, limits={"concurrent_runs": 8})
    model.on("go", say("done").after(gate))
    site.start()
    ids = backlog(site, 50)
    eventually(lambda: reason_of(site, ids[-1]) == "busy_model")
    assert site.run("hello", "other")["status"] == "completed"
    gate.set()
    eventually(lambda: statuses(site) == {"completed": 51})
    assert model.most_in_flight == 2


def test_children_wait_for_a_full_model_without_slots(site, model, gate):
    models = {"default": {}, "small": {"base_url": model.url, "model": "small", "concurrent": 1}}
    main = {"children": {"agents": ["helper"], "concurrent": 12}}
    site.configure(main, models=models, agents={"helper": {"model": "small"}}, limits={"concurrent_runs": 8})
    model.on("boss", sum((call("delegate", task="dig", agent="helper") for _ in range(12)), say("")), say("done"))
    model.on("dig", say("dug").after(gate))
    site.start()
    boss = site.submit("boss", "main")
    eventually(lambda: statuses(site) == {"waiting": 1, "running": 5, "queued": 7})
    assert site.run("hello", "main")["status"] == "completed"
    gate.set()
    assert site.wait(boss)["output"] == "done"


@pytest.fixture
def claims(monkeypatch):
    """How often each run was claimed."""
    counts, lease = Counter(), leases._lease
    monkeypatch.setattr(leases, "_lease", lambda tx, row, worker: counts.update([row["id"]]) or lease(tx, row, worker))
    return counts


def test_room_under_a_daily_cap_wakes_only_as_many_runs_as_fit(site, model, claims):
    site.configure({"daily": {"tokens": 40_000}, "tools": []})
    model.on("go", say("done", usage=(10, 10)).after(0.01))
    site.start()
    backlog(site, 150)
    eventually(lambda: statuses(site) == {"completed": 150})
    assert model.most_in_flight <= 4 and claims.total() < 150 + 40


def test_a_used_up_day_holds_the_backlog_untouched(site, model, claims):
    site.configure({"daily": {"tokens": 9000}, "tools": []})
    model.on("go", say("done", usage=(8900, 10)))
    site.start()
    site.run("go")
    ids = backlog(site, 100)
    eventually(lambda: reason_of(site, ids[-1]) == "daily")
    assert site.show(ids[-1])["waiting_for"]["until"] % 86_400 == 0 and len(claims) < 10
    site.configure({"tools": []})
    site.ask("daemon.reload")
    eventually(lambda: statuses(site) == {"completed": 101})


def test_a_404_during_an_outage_burns_no_task(site, provider):
    site.configure(models={"default": QUICK})
    site.start()
    site.run("go")
    provider.fail = error(401)
    backlog(site, 30)
    eventually(lambda: alerts(site))
    provider.fail, before = error(404), provider.failed
    eventually(lambda: provider.failed > before + 20)
    assert "status 404" in site.ask("daemon.status")["models"]["default"]["trouble"]
    provider.fail = None
    eventually(lambda: statuses(site) == {"completed": 31})


def test_a_long_pause_is_reported_and_a_reload_ends_it(site, provider):
    site.start()
    provider.fail = Raw('{"error": {"message": "later"}}', 429, {"Retry-After": "1800"})
    id = site.submit("go")
    eventually(lambda: site.ask("daemon.status")["models"]["default"]["trouble"] and site.show(id)["waiting_for"])
    provider.fail = None
    site.ask("daemon.reload")
    assert site.wait(id)["output"] == "done"


def test_a_403_for_one_prompt_raises_no_alert_and_holds_nobody(site, model):
    model.on("bad", error(403))
    site.start()
    site.run("good")
    bad = site.submit("bad")
    eventually(lambda: site.show(bad)["waiting_for"] and model.asked("bad"))
    assert site.run("good")["status"] == "completed"
    assert not alerts(site) and not site.ask("daemon.status")["models"]["default"]["trouble"]


def test_one_user_s_tasks_are_cancelled_by_a_filter(site):
    site.start()
    ann, _ = (site.submit("go", user=user, not_before="2099-01-01T00:00Z") for user in ("ann", "bob"))
    assert site.json("cancel", "--user", "ann")["runs"] == [ann]
    assert "They have: bob." in site.cli("cancel", "--user", "ann").stderr
