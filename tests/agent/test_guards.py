import pytest

from tests.support.model import Turn, call, say


def cycling(period):
    return lambda request: call("list_files", path="./" * (request.turn % period) + ".")


@pytest.mark.parametrize("period", [1, 2, 3])
def test_a_repeated_call_or_cycle_earns_a_warning_and_then_a_stop(site, model, period):
    model.on("go", cycling(period))
    site.start()
    result = site.run("go")
    assert (result["status"], result["cause"], result["iterations"]) == ("failed", "guards.stop_repeats", 5 * period)
    assert ["same calls" in request.last for request in model.requests].index(True) == 3 * period


def test_a_polling_tool_may_repeat(site, model):
    site.configure({"guards": {"polling": ["list_files"]}})
    model.on("go", *[cycling(1)] * 8, say("done"))
    site.start()
    assert site.run("go")["status"] == "completed"


def test_the_same_call_with_new_results_is_progress(site, model):
    def look(request):
        (site.workspace / f"f{request.turn}").touch()
        return call("list_files")

    model.on("go", *[look] * 8, say("done"))
    site.start()
    assert site.run("go")["status"] == "completed"


def test_failures_in_a_row_have_a_cap(site, model):
    model.on("go", lambda request: call("read_file", path=f"missing{request.turn}"))
    site.start()
    result = site.run("go")
    assert (result["status"], result["cause"], result["iterations"]) == ("failed", "guards.failures", 10)


@pytest.mark.parametrize(("enabled", "notices"), [(True, [0] * 18 + [1, 2, 2]), (False, [0] * 21)])
def test_the_budget_notice_stays_in_the_history_and_can_be_turned_off(site, model, enabled, notices):
    site.configure({"budget": {"iterations": 20}, "guards": {"budget_notice": enabled}})
    model.on("go", cycling(100))
    site.start()
    site.run("go")
    assert [request.raw.count(b"Turns left") for request in model.requests] == notices
    assert ["Turns left" in request.last for request in model.requests[17:]] == [False, enabled, enabled, False]


def test_many_calls_that_fail_together_count_once_so_that_the_model_sees_their_errors(site, model):
    model.on("go", Turn(calls=[("read_file", {"path": f"missing{n}"}) for n in range(12)]), say("none exists"))
    site.start()
    assert site.run("go")["output"] == "none exists"
