"""The pure parts: settings, templates and sizes."""

import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.bus.sizes import fit_result
from swarm.config.load import load_config
from swarm.core.errors import ConfigError
from swarm.core.template import render
from swarm.core.text import valid
from swarm.store import results
from tests.support.site import toolbox_of
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("bus", "trigger", "advice"),
    [
        ("amqp://ann:hunter22@127.0.0.1", None, "must be `embedded`, or a URL"),
        ("nats://ann:hunter22/x@127.0.0.1", None, "%2F"),
        ("nats://127.0.0.1?prefx=a", None, "Did you mean 'prefix'"),
        ("mqtt://127.0.0.1,mqtt://127.0.0.2", None, "only NATS"),
        ({"url": "nats://127.0.0.1", "ca": "gone.pem"}, None, "no file at"),
        ("embedded", {"subject": "a.>.b"}, "only come last"),
        ("embedded", {"subject": "swarm.result.*"}, "own subjects"),
        ("embedded", {"subject": "a", "prompt": "{{paylod}}"}, "Did you mean 'payload'"),
        ("embedded", {"subject": "a", "prompt": "{{ 7 * 7 }}"}, "no expressions"),
        ("mqtt://127.0.0.1", {"subject": "a", "stream": "A"}, "is for NATS"),
        ("nats://127.0.0.1", {"subject": "a", "retained": True}, "is for MQTT"),
        ("nats://127.0.0.1", {"subject": "a", "stream": "A", "debounce": 1}, "one run for each message"),
        ("embedded", {"subject": "a", "start": "new"}, "needs a `stream`"),
        ("embedded", {"subject": "a", "id": "one"}, "must differ"),
        ("embedded", {"subject": "a", "when": {"t": {"abov": 1}}}, "numbers under above"),
        ("embedded", {"subject": "a.>", "deliver": "a.done"}, "would start another run"),
        ("embedded", {"subject": "a", "deliver": "webhook:none"}, "webhooks.outgoing has no"),
        ("embedded", {"subject": "a", "budget": {"cost": 1}}, "needs a price"),
    ],
)
def test_wrong_settings_get_advice(site, bus, trigger, advice):
    site.configure({"triggers": {"t": trigger}} if trigger else None, bus=bus)
    with pytest.raises(ConfigError, match=advice) as error:
        toolbox_of(load_config(site.config))
    assert "hunter22" not in str(error.value)


@given(st.lists(st.sampled_from(["{{subject}}", "{{", "}}", "\\1", "%s"]) | st.text()).map("".join))
def test_what_a_template_inserts_stays_data(text):
    assert render("<{{payload}}>", {"payload": text, "subject": "s"}, 10**6, "limit") == valid(f"<{text}>")


def test_a_template_looks_into_json_only():
    values = {"payload": b'{"a": [{"b": true}], "s": "text"}'}
    template = "{{payload.a.0.b}} {{ payload.s }} {{payload.s.__class__}} {{payload.a.9}}"
    assert render(template, values, 99, "limit") == "true text (missing) (missing)"


@given(st.text(min_size=1), st.integers(1, 300))
def test_pages_of_a_result_fit_and_add_up(text, times):
    result, pages, page = {"id": "t1", "output": text * times}, [], {"next_offset": 0}
    assert len(fit_result(result, 500)) <= 500
    while "next_offset" in page:
        encoded = fit_result(result, 500, page["next_offset"])
        assert len(encoded) <= 500
        pages.append((page := orjson.loads(encoded))["output"])
    assert "".join(pages) == result["output"]


def test_a_traceparent_header_continues_the_trace_unless_the_task_has_its_own(site, nats_server):
    sent, own = (f"00-{digit * 32}-{digit * 16}-01" for digit in "ab")
    site.configure(bus=nats_server.setting)
    site.start()
    peer = nats_server.peer()
    for id, fields, headers, expected in [
        ("plain", {}, {"traceparent": sent}, sent),
        ("capital", {}, {"Traceparent": sent}, sent),
        ("both", {"traceparent": own}, {"traceparent": sent}, own),
        ("garbled", {}, {"traceparent": "x" * 200}, None),
    ]:
        payload = json.dumps({"id": id, "prompt": "hello"} | fields).encode()
        peer.run(peer.jetstream.publish("swarm.task.main", payload, headers=headers))
        eventually(lambda id=id: site.read(results.exists, id))
        assert site.read(results.task_of, id)[0].traceparent == expected
