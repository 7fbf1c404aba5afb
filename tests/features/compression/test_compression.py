import re
from itertools import count

import pytest

from swarm import tool
from swarm.agent.act import RunContext
from swarm.core.entries import Compressed, SideCall
from swarm.core.task import Origin, make_task
from swarm.features.strategies.todo import Todo
from swarm.models import replay
from swarm.store import admission
from tests.support.model import call, say
from tests.support.strict import error
from tests.support.waiting import eventually

TASK = 'Survey the pages, é "exactly" so:\n  order 4471'
AGENT = {"tools": ["recall"], "budget": {"iterations": 400}}


def text_of(number, size):
    return "".join(f"page {number} line {line}\n" for line in range(size // 10))[:size]


@tool(effect="read_only")
async def page(number: int, size: int = 1500) -> str:
    """Read a page."""
    return text_of(number, size)


def reading(turns, size=1500, at_once=1, first=(), then=None):
    """A script with a memory, as a summary takes away the replies that a script counts."""
    numbers = count()

    def turn(request):
        if (number := next(numbers)) < len(first):
            return first[number](request) if callable(first[number]) else first[number]
        if number >= turns:
            return then(request) if then else say("surveyed")
        return sum((call("page", number=number * at_once + n, size=size) for n in range(at_once)), say(""))

    return turn


def compressions(site, id):
    return [entry for entry in site.entries(id) if isinstance(entry, Compressed)]


def assert_replays(site, strict, id):
    rebuilt = list(replay.requests(site.entries(id)))
    assert [each.body for each in rebuilt] == [each.raw for each in strict.requests if each.script != "summary"]
    assert all(each.exact for each in rebuilt)
    return rebuilt


@pytest.mark.slow
def test_300_iterations_in_a_16k_window_end_with_the_task_intact(site, strict, setup, api):
    setup(AGENT, provider=api, context_window=16000)
    strict.window, strict.thinks = 16000, "always"
    strict.on("Survey", reading(299))
    site.start([page])
    result = site.run(TASK)
    assert (result["output"], result["iterations"], strict.overflows) == ("surveyed", 300, 0)
    assert all(request.text.count(TASK) == 1 and request.tokens < 8800 for request in strict.asked("Survey"))
    made = compressions(site, result["id"])
    assert made[0].summary is None and made[0].stubs, "stubs come first"
    assert 4 <= len(strict.asked("summary")) < len(made) < 40
    assert result["usage"]["input_tokens"] == sum(request.tokens for request in strict.requests)
    assert [each.iteration for each in assert_replays(site, strict, result["id"])] == list(range(1, 301))


def test_requests_are_rebuilt_across_providers_compressions_and_notices(site, strict, setup):
    strict.thinks = True
    for provider in ("anthropic", "responses", "openai", "responses", "anthropic"):
        agent = AGENT | {"budget": {"iterations": 12}, "instructions": provider}
        setup(agent, provider=provider, context_window=6000, body={"top_p": 0.9}, strict_roles=True)
        strict.on("Survey", reading(99, at_once=3, size=500, first=[say("cut", finish="max_tokens"), say("")]))
        site.start([page])
        result = site.run(TASK, session="s")
        assert result["status"] == "exhausted"
        site.stop()
    assert strict.asked("summary")
    assert [each.iteration for each in assert_replays(site, strict, result["id"])] == [*range(1, 13), None] * 5
    entries = site.entries(result["id"])
    next(each for each in entries if hasattr(each, "system")).system += "!"
    assert not next(replay.requests(entries)).exact


def test_the_request_its_steers_the_plan_and_pending_children_stay_word_for_word(site, strict, setup, gate):
    @tool(effect="idempotent")
    async def prepare(context: RunContext) -> None:
        """Plan, and start a child without waiting for it."""
        context.run.record(Todo("[x] look\n[ ] count"))
        task = make_task({"id": "kid", "prompt": "Dawdle a while", "session": "child:kid"})
        context.run.on_commit(admission.spawn, context.run_id, "main", task, Origin("child", call="none"), 8, 100)

    def steer(request):
        site.ask("steer", id="B", text="Skip the odd ones")
        return call("page", number=0)

    setup(AGENT | {"compression": {"model": "cheap"}}, {"cheap": {}}, context_window=6000)
    strict.on("Task A", say("A is answered"))
    script = reading(30, first=[call("prepare"), steer])
    strict.on("Survey", script)
    strict.on("Dawdle", lambda request: script(request) if TASK in request.text else say("late").after(gate))
    site.start([page, prepare])
    site.run("Task A", session="s")
    assert site.run(TASK, session="s", id="B")["output"] == "surveyed"
    last, summarised = strict.requests[-1].text, strict.asked("summary")[0]
    for kept in (TASK, "Skip the odd ones", "[x] look\n[ ] count", "kid: Dawdle a while", "some pages were read"):
        assert last.count(kept) == 1
    assert "Task A" not in last and "Agent answered: A is answered" in summarised.last
    assert summarised.body["model"] == "cheap"


@pytest.mark.parametrize("summary", [error(503), error(401), say(" "), say("It was", finish="length")])
def test_without_a_summary_a_digest_stands_in_and_says_why(site, strict, setup, summary):
    setup(AGENT, context_window=6000)
    strict.summary = summary
    strict.on("Survey", reading(25))
    site.start([page])
    result = site.run(TASK)
    assert result["output"] == "surveyed" and "Calls made since: page ×" in strict.requests[-1].text
    assert "User (task): Survey the pages" in strict.requests[-1].text
    failures = [each.failure for each in compressions(site, result["id"]) if each.summary]
    assert failures and all(failures)


def test_a_kill_during_the_summary_changes_nothing(site, strict, setup, gate):
    setup({"tools": ["read_file"]}, context_window=6000)
    for number in range(25):
        (site.workspace / str(number)).write_text(text_of(number, 1500))
    numbers = count()
    strict.on("Survey", lambda _: call("read_file", path=str(n)) if (n := next(numbers)) < 25 else say("surveyed"))
    strict.summary = say("Some pages were read.").after(gate)
    site.serve()
    id = site.submit(TASK)
    eventually(lambda: strict.asked("summary"))
    site.kill()
    assert not any(isinstance(each, SideCall) or getattr(each, "summary", None) for each in site.entries(id))
    gate.set()
    site.start()
    assert site.wait(id)["iterations"] == 26
    assert strict.asked("summary")[0].raw == strict.asked("summary")[1].raw
    assert not any("recall" in request.text for request in strict.requests), "this agent has no recall"
    assert_replays(site, strict, id)


def test_an_oversized_recent_result_is_cut_and_recall_pages_through_all_of_it(site, strict, setup):
    pages = []

    def recalling(request):
        if len(request.results) == 1 and not pages and (id := re.search(r'id "(\w+)"', request.last)):
            return call("recall", id=id[1])
        text, *more = re.split(r"\n\[characters \d+ to (\d+) of .*", request.results[-1])
        pages.append(text)
        return call("recall", id="call_0", offset=int(more[0])) if more else say("surveyed")

    setup(AGENT, context_window=12000)
    strict.window = 12000
    strict.on("Survey", reading(1, size=70_000, then=recalling))
    site.start([page])
    assert site.run(TASK)["output"] == "surveyed"
    assert "".join(pages) == text_of(0, 70_000) and not strict.overflows


def test_recall_lists_calls_and_stays_within_its_session(site, strict, setup):
    strict.on("one", call("page", number=1), call("recall"), say("done"))
    strict.on("two", call("list_files") + call("recall", id="call_0002"), say("done"))
    site.start([page])
    site.run("one")
    assert 'call_0 page {"number": 1}' in strict.requests[-1].last
    site.run("two")
    assert "no call in this session" in strict.requests[-1].last


def test_reported_usage_triggers_a_compression_that_sizes_would_not(site, strict, setup):
    setup(AGENT)
    dense = call("page", number=99)
    dense.usage = (70_000, 10)
    strict.on("Survey", reading(7, first=[call("page", number=n) for n in range(6)] + [dense]))
    site.start([page])
    (made,) = compressions(site, site.run(TASK)["id"])
    assert 70_000 < made.before < 71_000


def test_an_overflow_compresses_and_retries_as_often_as_it_helps(site, strict, setup, api):
    setup(AGENT, provider=api)
    strict.window = 3000
    strict.on("Survey", reading(40))
    site.start([page])
    assert site.run(TASK)["output"] == "surveyed"
    assert strict.overflows > 4


@pytest.mark.parametrize(("window", "overflows"), [(None, 1), (3000, 0)])
def test_a_request_that_cannot_shrink_ends_in_a_clear_error(site, strict, setup, window, overflows):
    setup(AGENT, context_window=window)
    strict.window = 3000
    site.start()
    result = site.run("word " * 4000, session="s")
    assert (result["cause"], strict.overflows) == ("input_too_long", overflows)
    assert "frees nothing" in result["reason"] and "context_window" in result["reason"]
    assert site.run("a short one", session="s")["status"] == "completed", "the session is not spoilt"


def test_a_task_above_the_threshold_is_not_compressed_at_every_turn(site, strict, setup):
    setup(AGENT, context_window=16000)
    strict.window = 16000
    strict.on("Survey", reading(40, size=600))
    site.start([page])
    result = site.run(TASK + " word" * 6800)
    assert result["output"] == "surveyed" and len(compressions(site, result["id"])) < 10
