import asyncio
import json
from collections import Counter

from swarm import Context, tool
from tests.support.model import call
from tests.support.waiting import eventually

SHELL = {"tools": ["shell", "files", "delegate", "recall"], "permissions": {"shell": "allow"}}
HOSTILE = """a b'; touch pwned; echo '$(touch pwned) `touch pwned` "; touch pwned; " * {{results.first}} \\"""


def step(id, tool, after=None, /, **arguments):
    return {"id": id, "tool": tool, "arguments": arguments} | ({} if after is None else {"after": after})


def plan(*steps):
    return call("run_plan", steps=list(steps))


def meeting(people):
    """An unsafe tool that returns only once this many calls of it are under way."""
    barrier = asyncio.Barrier(people)

    @tool
    async def meet(context: Context) -> str:
        """Wait for the others."""
        await asyncio.wait_for(barrier.wait(), 20)
        return "met"

    return meet


def lines(site, name="ran"):
    return (site.workspace / name).read_text().splitlines() if (site.workspace / name).exists() else []


def asked(site, id):
    """The one request for approval on which a run is parked."""
    eventually(lambda: site.ask("approvals.list", id=id) and site.show(id)["status"] == "waiting")
    (request,) = site.ask("approvals.list", id=id)
    return request


def spans(span):
    return [span, *(each for child in span["children"] for each in spans(child))]


def traced(site, id, kind):
    return [span for span in spans(site.ask("observe.trace", id=id, chars=None)) if span["kind"] == kind]


def assert_replays(site, id, requests):
    found = [site.ask("observe.replay", id=id, iteration=n + 1) for n in range(site.show(id)["iterations"])]
    assert all(each["exact"] for each in found)
    assert [each["body"].encode() for each in found] == [request.raw for request in requests]


def statuses(site):
    return Counter(run["status"] for run in site.ask("runs", limit=1000))


def said(**fields):
    return json.dumps(fields)
