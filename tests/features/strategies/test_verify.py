import json
from itertools import count

import pytest

from swarm.config.load import load_config
from swarm.core.entries import Compressed, Reply
from swarm.core.errors import ConfigError, Refused
from tests.features.strategies.support import HOSTILE, SHELL, asked, lines, plan, step, traced
from tests.support.model import Raw, call, say
from tests.support.site import toolbox_of
from tests.support.waiting import eventually

TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
JUDGED = '"answer": '


def judged(site, main=None, **verify):
    judge = {"base_url": site.model.url, "model": "stern"}
    site.configure({"verify": {"judge": "judge", **verify}} | (main or {}), models={"judge": judge})


def test_a_miss_leads_to_a_stored_critique_that_the_next_attempt_reads(site, model):
    site.configure({"verify": {"command": "cat made"}})
    model.on("go", say("done"), say("I never made it."), call("write_file", path="made", content="x"), say("now"))
    site.start()
    result = site.run("go")
    assert (result["status"], result["output"], result["iterations"]) == ("completed", "now", 3)
    critique, attempt = model.requests[1:3]
    assert "No such file" in critique.last and critique.body["tool_choice"] == "none"
    assert attempt.messages[-2]["content"] == "I never made it." and "Attempt 2 of 3" in attempt.last
    entries = site.entries(id := result["id"])
    assert [each.text for each in entries if isinstance(each, Reply) and each.purpose == "critique"] == [
        "I never made it."
    ]
    assert result["usage"]["input_tokens"] == sum(len(request.raw) // 4 for request in model.requests)
    assert [(span["passed"], span["input"]) for span in traced(site, id, "check")] == [(False, "done"), (True, "now")]
    assert site.ask("observe.replay", id=id, iteration=2)["body"].encode() == attempt.raw
    assert site.cli("replay", id, "--iteration", 1, "--critique", "--json").stdout.encode() == critique.raw
    shown = site.cli("trace", id).stdout
    assert all(text in shown for text in ("verify ✗ missed", "(critique)", "verify passed"))


def test_a_run_fails_when_its_three_attempts_run_out_and_can_be_resumed(site, model):
    site.configure({"verify": {"command": "echo x >> ran; test -e made"}})
    site.start()
    result = site.run("go")
    assert (result["status"], result["cause"], result["output"], len(lines(site))) == ("failed", "verify", "ok", 3)
    assert "verify.attempts (3)" in result["reason"] and len(model.requests) == 5
    (site.workspace / "made").touch()
    site.ask("resume", id=result["id"])
    assert site.wait(result["id"])["status"] == "completed"


@pytest.mark.parametrize(("cap", "limit", "turns"), [("iterations", 2, 2), ("tokens", 8000, 1)])
def test_attempts_and_critiques_share_one_budget(site, model, cap, limit, turns):
    site.configure({"verify": {"command": "false", "attempts": 9}, "budget": {cap: limit}, "tools": []})
    model.on("go", say("done", usage=(3900, 10)))
    site.start()
    result = site.run("go")
    assert (result["status"], result["cause"], result["iterations"]) == ("exhausted", f"budget.{cap}", turns)


def test_the_answer_reaches_the_command_as_data(site, model):
    site.configure({"verify": {"command": "printf %s {{output}} > ran"}})
    model.on("go", say(HOSTILE))
    site.start()
    assert site.run("go")["status"] == "completed" and lines(site) == [HOSTILE]
    assert not (site.workspace / "pwned").exists()


def test_a_command_that_hangs_is_a_miss(site):
    site.configure({"verify": {"command": "sleep 300", "timeout": 0.1, "attempts": 1}})
    site.start()
    assert "verify.timeout (0.1 s)" in site.run("go")["reason"]


def test_a_schema_names_the_misfit_and_the_output_is_bare_json(site, model):
    site.configure({"verify": {"schema": TOTAL}})
    model.on("go", say("It is 3."), say("c"), say('{"total": "3"}'), say("c"), say('```json\n{"total": 3}\n```'))
    site.start()
    assert json.loads(site.run("go")["output"]) == {"total": 3}
    assert json.dumps(TOTAL, sort_keys=True) in model.requests[0].last
    assert "not JSON" in model.requests[1].last and "$.total" in model.requests[3].last


def test_a_task_has_a_schema_of_its_own_beside_the_agents(site, model):
    site.configure({"verify": {"schema": {"required": ["unit"]}}})
    model.on("go", say('{"unit": "kg"}'), say("c"), say('{"total": 1}'), say("c"), say('{"unit": "kg", "total": 1}'))
    (site.folder / "total.json").write_text(json.dumps(TOTAL), encoding="utf-8-sig")
    assert site.json("run", "go", "--schema", "total.json")["iterations"] == 3
    assert "is not JSON" in site.cli("submit", "go", "--schema", "agents.yaml", code=2).stderr


def test_a_schema_that_cannot_serve_is_refused_with_its_task(site):
    site.start()
    faults = {
        "not a valid JSON Schema": {"type": "objekt"},
        "nothing is fetched": {"$ref": f"{site.model.url}/schema"},
        "which is not in it": {"$ref": "#/$defs/gone"},
        "the limit is": {"description": "x" * 70_000},
    }
    for why, faulty in faults.items():
        with pytest.raises(Refused, match=why):
            site.submit("go", output_schema=faulty)


def test_a_pattern_is_tried_outside_the_daemon_and_cannot_hold_it(site, model):
    site.configure({"verify": {"schema_seconds": 0.2}})
    model.on("slow", say(json.dumps("a" * 60 + "!")))
    model.on("quick", say('"b"'), say("c"), say('"aa"'))
    site.start()
    slow = site.submit("slow", output_schema=(pattern := {"pattern": "^(a+)+$"}))
    assert site.run("quick", output_schema=pattern)["output"] == '"aa"'
    assert "verify.schema_seconds (0.2)" in site.wait(slow)["reason"]


def test_a_judge_decides_and_its_tokens_count(site, model):
    judged(site, criteria="It rhymes.")
    verdicts = iter(["PASS or FAIL? FAIL: no rhyme.", "**Pass**, it does."])
    model.on(JUDGED, lambda _: say(next(verdicts)))
    model.on("go", say("prose"), say("c"), say("verse"))
    site.start()
    result = site.run("go")
    first, _ = model.asked(JUDGED)
    assert (result["output"], result["iterations"], first.body["model"]) == ("verse", 2, "stern")
    assert json.loads(first.last) == {"task": "go", "answer": "prose"} and "It rhymes." in first.system
    assert "no rhyme" in model.asked("go")[1].last
    assert result["usage"]["input_tokens"] == sum(len(request.raw) // 4 for request in model.requests)
    assert [span["children"][0]["purpose"] for span in traced(site, result["id"], "check")] == ["judge"] * 2


def test_a_verdict_that_only_begins_with_the_word_is_no_pass(site, model):
    judged(site)
    verdicts = iter(["Passed tests are not shown. FAIL.", "PASS? No.", "PASS. Failures are handled."])
    model.on(JUDGED, lambda _: say(next(verdicts)))
    site.start()
    result = site.run("go")
    assert (result["status"], len(model.asked(JUDGED))) == ("completed", 3)


def test_a_judge_that_cannot_be_asked_passes_nothing(site, model):
    judged(site)
    model.on(JUDGED, Raw("no", 401))
    site.start()
    result = site.run("go")
    assert (result["status"], result["output"]) == ("failed", "ok") and "401" in result["reason"]


def test_a_steer_that_comes_during_the_checks_is_answered(site, model):
    judged(site, command="touch checking; until [ -e steered ]; do sleep 0.02; done")
    model.on(JUDGED, say("PASS"))
    model.on("One more", say("and that"))
    site.start()
    id = site.submit("go")
    eventually((site.workspace / "checking").exists)
    site.ask("steer", id=id, text="One more thing.")
    (site.workspace / "steered").touch()
    assert site.wait(id)["output"] == "and that"


def test_a_later_attempt_of_a_planner_waits_for_approval_and_its_child_is_not_verified(site, model):
    site.configure({"tools": SHELL["tools"], "strategy": "plan", "verify": {"command": "echo x >> checks; cat ran"}})
    steps = step("a", "delegate", task="errand"), step("b", "shell", command="touch ran")
    model.on("go", say("done"), say("c"), plan(*steps), say("now"))
    site.start()
    site.ask("approvals.approve", id=asked(site, id := site.submit("go"))["id"])
    assert site.wait(id)["output"] == "now" and len(lines(site, "checks")) == 2


def test_compression_does_not_give_attempts_back(site, model):
    verify = {"command": "false", "attempts": 6}
    site.configure({"verify": verify, "tools": ["recall"]}, models={"default": {"context_window": 6000}})
    numbers = count()
    model.on("go", lambda request: say(f"{next(numbers)} " + "so " * 700 if request.tools else "A summary."))
    site.start()
    result = site.run("go")
    assert (result["cause"], result["iterations"]) == ("verify", 6)
    assert any(isinstance(entry, Compressed) for entry in site.entries(result["id"]))


PRICED = {"default": {"price": {"input": 1, "output": 1}}}


@pytest.mark.parametrize(
    "user", [{"verify": {"judge": "other"}}, {"compression": {"model": "other"}}, {"heartbeat": {"model": "other"}}]
)
@pytest.mark.parametrize("fallback", [False, True])
def test_under_a_cost_cap_every_model_that_an_agent_may_use_needs_a_price(site, model, user, fallback):
    free = {"base_url": model.url}
    others = {"other": free | PRICED["default"] | {"fallback": "spare"}, "spare": free} if fallback else {"other": free}
    site.configure(user | {"budget": {"cost": 1}}, models=PRICED | others)
    with pytest.raises(ConfigError, match=f"budget.cost: .* '{'spare' if fallback else 'other'}' has none"):
        toolbox_of(load_config(site.config))


def test_a_tasks_own_cost_cap_finds_the_unpriced_judge_before_anything_is_paid(site, model):
    site.configure({"verify": {"judge": "other"}}, models=PRICED | {"other": {"base_url": model.url}})
    site.start()
    assert site.run("go", budget={"cost": 1})["cause"] == "config" and not model.requests
