from tests.support.model import call, say
from tests.support.waiting import eventually


def test_a_request_made_after_the_clock_stepped_back_is_listed_and_expires(site, model, gate):
    site.configure({"tools": ["shell"], "approvals": {"expire": 1}})
    model.on("go", call("shell", command="true").after(gate), lambda request: say(request.last))
    site.start()
    id = site.submit("go")
    site.execute("UPDATE runs SET created = created + 3600")
    gate.set()
    eventually(lambda: site.ask("approvals.list"))
    assert "expired" in site.wait(id)["output"]
