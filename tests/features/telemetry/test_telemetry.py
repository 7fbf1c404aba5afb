from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.features.telemetry import queries
from swarm.features.telemetry.conventions import context_of
from swarm.store import journal
from tests.support.collector import Receiver
from tests.support.model import Raw, call, say
from tests.support.site import Site
from tests.support.waiting import eventually

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def receiver(site):
    server = Receiver()
    site.configure(telemetry={"endpoint": server.url})
    yield server
    server.close()


def all_sent(site):
    eventually(lambda: site.read(queries.position) == site.read(journal.latest))


def test_a_tree_continues_its_callers_trace_across_a_kill_and_sends_no_content(site, model, receiver, gate):
    site.configure(telemetry={"endpoint": receiver.url, "headers": {"X-Key": "collector-key"}})
    model.on("private parent", call("delegate", task="private child"), say("private answer", usage=(70, 7)))
    model.on("private child", call("read_file", path="private").after(gate), say("private result"))
    site.serve()
    id = site.submit("private parent", traceparent=f"00-{TRACE}-{CALLER}-01")
    eventually(lambda: model.asked("private child"))
    site.kill()
    gate.set()
    site.start()
    result = site.wait(id)
    child, parent = receiver.runs(2)
    by_id = {span.id: span for span in receiver.spans}
    assert {span.trace for span in receiver.spans} == {TRACE} and len(by_id) == len(receiver.spans) == 12
    assert [span.parent for span in receiver.spans if span.parent not in by_id] == [parent.parent] == [CALLER]
    assert by_id[child.parent].name == "execute_tool delegate"
    assert parent.id == site.ask("observe.trace", id=id)["id"]
    assert parent.has["gen_ai.usage.input_tokens"] == result["usage"]["input_tokens"]
    chat, (failed,) = receiver.named("chat scripted")[-1], receiver.named("execute_tool read_file")
    expected = {"operation.name": "chat", "provider.name": "openai", "usage.input_tokens": 70, "conversation.id": id}
    assert {name: chat.has[f"gen_ai.{name}"] for name in expected} == expected
    assert (chat.raw.kind, parent.raw.kind) == (Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_INTERNAL)
    assert (failed.raw.status.code, failed.has["error.type"]) == (Status.STATUS_CODE_ERROR, "error")
    assert parent.raw.end_time_unix_nano / 1e9 == pytest.approx(result["finished"], abs=1e-3)
    for request in receiver.requests:
        assert (request.path, request.headers["X-Key"]) == ("/v1/traces", "collector-key")
        assert b"private" not in request.body


def test_content_is_sent_when_asked_for_without_secrets(site, model, receiver):
    site.configure(telemetry={"endpoint": f"{receiver.url}/v1/traces", "content": True}, mask=["hunter2hunter2"])
    deep = {}
    for _ in range(60):
        deep = {"in": [deep]}
    model.on("go", call("list_files", path=".") + call("odd", deep=deep, big=2**63), say("it is hunter2hunter2"))
    site.start()
    site.run("go")
    (run,) = receiver.runs(1)
    assert run.has["gen_ai.input.messages"] == [{"role": "user", "parts": [{"type": "text", "content": "go"}]}]
    assert run.has["gen_ai.output.messages"][0]["parts"][0]["content"] == "it is [secret]"
    assert receiver.named("execute_tool list_files")[0].has["gen_ai.tool.call.arguments"] == {"path": "."}
    assert not run.parent and receiver.requests[0].path == "/v1/traces"


def test_runs_end_while_the_collector_hangs_and_it_gets_them_after_a_restart(site, receiver):
    site.configure(telemetry={"endpoint": receiver.url, "timeout": "1h"})
    receiver.answers.clear()
    site.start()
    ids = [site.run("one")["id"]]
    eventually(lambda: receiver.requests)
    ids += [site.run("more")["id"] for _ in range(5)]
    site.stop()
    assert "spans are kept" in site.cli("run", "alone", "--id", "alone").stderr
    receiver.answers.set()
    site.start()
    all_sent(site)
    assert [run.has["swarm.run"] for run in receiver.runs(7)] == [*ids, "alone"]


def test_spans_are_kept_through_an_error_but_dropped_if_they_are_at_fault(site, receiver):
    receiver.status = 400
    site.start()
    site.run("dropped")
    all_sent(site)
    receiver.status = 401
    kept = site.run("kept")["id"]
    eventually(lambda: "status 401" in site.ask("daemon.status")["daemon"]["failing"].get("telemetry", ""))
    receiver.status = 200
    assert [run.has["swarm.run"] for run in receiver.runs(1)] == [kept]


def test_a_resumed_run_adds_to_its_trace_and_repeats_no_span(site, model, receiver):
    model.on("go", call("list_files", path="."), Raw("private", 400))
    site.start()
    id = site.run("go")["id"]
    model.on("go", say("done"))
    site.ask("resume", id=id)
    failed, completed = receiver.runs(2)
    assert (failed.raw.status.code, completed.raw.status.code) == (Status.STATUS_CODE_ERROR, Status.STATUS_CODE_UNSET)
    assert failed.trace == completed.trace and len({span.id for span in receiver.spans}) == len(receiver.spans) == 9
    assert not any(b"private" in request.body for request in receiver.requests)


def test_a_reload_turns_it_on_and_off_and_only_sampled_runs_in_between_are_sent(site, receiver):
    def reload(**top):
        site.configure(**top)
        assert not site.ask("daemon.reload")["warnings"]

    site.configure()
    site.start()
    for id in ("first", "second"):
        assert "telemetry" not in site.node.services.names
        site.run("while off")
        reload(telemetry={"endpoint": receiver.url})
        site.run("not sampled", traceparent=f"00-{TRACE}-{CALLER}-00")
        site.run("while on", id=id)
        all_sent(site)
        reload()
    assert [run.has["swarm.run"] for run in receiver.runs(2)] == ["first", "second"]


def test_a_lone_run_sends_its_spans_as_it_leaves(site, receiver):
    site.cli("run", "hello")
    assert receiver.runs(1)


def test_in_a_fleet_each_span_is_sent_once(site, model, receiver, database, tmp_path):
    with closing(Site(tmp_path / "other", model)) as other:
        for host in (site, other):
            host.configure(store=database, telemetry={"endpoint": receiver.url})
            host.start()
        ids = [host.run("go")["id"] for host in (site, other)]
        all_sent(site)
        site.stop()
        ids.append(other.run("go")["id"])
        all_sent(other)
    assert [run.has["swarm.run"] for run in receiver.runs(3)] == ids


@pytest.mark.parametrize("endpoint", ["127.0.0.1:4318", "grpc://collector", "http://", "http://host:port"])
def test_an_endpoint_that_is_no_http_address_is_refused(site, endpoint):
    site.configure(telemetry={"endpoint": endpoint})
    with pytest.raises(ConfigError, match=r"telemetry\.endpoint"):
        load_config(site.config)


def digits(size):
    return st.just("0" * size) | st.text("0123456789abcdef", min_size=size, max_size=size) | st.text("0fx", max_size=3)


@given(st.sampled_from(["00", "01", "ff", "0"]), digits(32), digits(16), digits(2))
def test_a_traceparent_reads_as_it_does_in_the_sdk(version, trace, parent, flags):
    header = f"{version}-{trace}-{parent}-{flags}"
    theirs = get_current_span(TraceContextTextMapPropagator().extract({"traceparent": header})).get_span_context()
    expected = (trace, parent, theirs.trace_flags.sampled) if theirs.is_valid else context_of("root", None)
    assert context_of("root", header) == expected
