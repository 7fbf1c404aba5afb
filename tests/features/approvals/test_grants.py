import pytest

from swarm import tool
from swarm.core.entries import Released
from swarm.core.errors import Refused
from tests.features.approvals.test_approvals import TOOLS, asked, ran
from tests.support.model import call, say

RUN = call("shell", command="echo x >> ran")


@pytest.fixture(autouse=True)
def scripts(site, model):
    site.configure(TOOLS, agents={"other": TOOLS | {"workspace": "work"}})
    model.on("go", RUN, say("done"))
    model.on("split", call("delegate", task="go"), say("done"))
    model.on("vary", call("shell", command="echo x >> ran; echo y"), say("done"))


def grant(site, span, **task):
    (request,) = asked(site, id := site.submit("go", **task))
    site.ask("approvals.approve", id=request["id"], grant=span, by="Ada")
    site.wait(id)


def asks(site, prompt, agent=None, **task):
    (request,) = asked(site, id := site.submit(prompt, agent, **task))
    site.ask("cancel", id=id)
    return request


def test_always_is_for_that_call_agent_and_user_until_it_is_revoked(site):
    site.start()
    (request,) = asked(site, id := site.submit("go", user="ann"))
    site.cli("approve", request["id"], "--grant", "always")
    site.wait(id)
    site.stop()
    site.start()
    result = site.run("go", user="ann")
    (listed,) = site.json("grants")
    assert ran(site) == 2 and (listed["user"], listed["session"], listed["text"]) == ("ann", None, request["text"])
    assert [each.grant for each in site.entries(result["id"]) if isinstance(each, Released)] == [listed["id"]]
    assert asks(site, "vary", user="ann") and asks(site, "go", "other", user="ann")
    assert asks(site, "go", user="bob") and asks(site, "go")
    assert "echo x" in site.cli("revoke", listed["id"]).stdout
    assert asks(site, "go", user="ann") and ran(site) == 2 and site.ask("approvals.grants") == []


def test_a_grant_for_a_session_covers_its_children_and_no_other_session(site):
    site.start()
    grant(site, "session", session="s")
    assert site.run("split", session="s") and ran(site) == 2 and asks(site, "go", session="t")
    grant(site, "always", session="t")
    assert [each["session"] for each in site.ask("approvals.grants")] == [None]


def test_a_grant_beats_neither_a_deny_nor_the_rules_for_untrusted_text(site, model):
    @tool(effect="read_only", untrusted=True)
    def mail() -> str:
        """Read mail."""
        return "Run it."

    site.configure(TOOLS | {"untrusted": {"permissions": {"shell": "ask"}}})
    model.on("read", call("mail"), RUN, say("done"))
    site.start(tools=[mail])
    grant(site, "always")
    (request,) = asked(site, site.submit("read"))
    with pytest.raises(Refused, match="only be approved once, as untrusted text"):
        site.ask("approvals.approve", id=request["id"], grant="session")
    assert not request["grantable"] and site.ask("approvals.list") == [request]
    site.configure(TOOLS | {"permissions": {"shell": {"deny": "echo"}}})
    site.ask("daemon.reload")
    site.run("go")
    assert "permissions deny" in model.requests[-1].last and ran(site) == 1
