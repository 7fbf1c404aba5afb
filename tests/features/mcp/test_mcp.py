import base64
import re
import socket
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client

from swarm.features.mcp.server import tool_name
from tests.support.model import call, say
from tests.support.pictures import color_at, images_in, picture
from tests.support.waiting import eventually, free_port, program

SERVER = str(Path(__file__).with_name("mcp_server.py"))
OWN = {"command": sys.executable, "args": [SERVER], "start_timeout": 120}
SHOW = tool_name("own", "env.show")


def use(site, name, **arguments):
    site.model.on("go", call(name, **arguments), say("done"))
    assert site.run("go")["status"] == "completed"
    return site.model.requests[-1].results[0]


@given(st.sets(st.text(max_size=90), max_size=8))
def test_names_are_valid_and_unique(names):
    made = {tool_name("server", name) for name in names}
    assert len(made) == len(names) and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", each) for each in made)


def test_a_stdio_server_is_filtered_kept_from_secrets_restarted_and_stopped(site, model, monkeypatch):
    for name in ("NOTIFY_SOCKET", "OPENAI_API_KEY", "ANY_OTHER"):
        monkeypatch.setenv(name, "inherited")
    own = OWN | {"env": {"API_TOKEN": "tok-123456", "ZONE": "Europe/Berlin"}, "exclude": "h*"}
    site.configure({"tools": [], "mcp": "own", "permissions": {"own__count": "deny"}}, mcp={"own": own})
    site.start()
    shown = use(site, SHOW)
    assert model.requests[-1].tools == ["own__die", SHOW]
    assert "'API_TOKEN': '[secret]'" in shown and "Europe/Berlin" in shown and "inherited" not in shown
    assert "Outcome unknown" in use(site, "own__die")
    again = eventually(lambda: (first := use(site, SHOW).split()[0]).isdigit() and int(first))
    assert not psutil.pid_exists(int(shown.split()[0]))
    psutil.Process(again).kill()  # an idle server's death is noticed without a call
    eventually(lambda: site.ask("tools.list")["down"])
    eventually(lambda: not site.ask("tools.list")["down"])
    again = int(use(site, SHOW).split()[0])
    site.configure()
    site.ask("daemon.reload")
    assert not psutil.pid_exists(again)


def test_over_http_hints_count_only_if_trusted_and_a_hung_call_times_out(site):
    site.spawn(port := free_port(), launcher=[SERVER], stdout=None, stderr=None)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(listens)
    url = {"url": f"http://127.0.0.1:{port}/mcp", "start_timeout": 120}
    servers = {"own": url, "hasty": url | {"timeout": 0.2}, "trusted": url | {"trust_read_only": True, "cache": "1h"}}
    site.configure({"mcp": list(servers)}, mcp=servers)
    site.start()
    effects = {each["name"]: each["effect"] for each in site.ask("tools.list")["tools"]}
    assert [effects[name] for name in ("own__count", "trusted__count", "trusted__die")] == [
        "unsafe",
        "read_only",
        "unsafe",
    ]
    assert [use(site, f"{name}__count") for name in ("trusted", "own", "trusted")] == ["call 1", "call 2", "call 1"]
    assert re.search(r"Outcome unknown.*`timeout` \(0.2 s\)", use(site, "hasty__hang"), re.DOTALL)


def test_a_server_that_never_answers_holds_up_no_start_and_no_slot(site):
    mute = {"command": "sh", "args": ["-c", "cat > /dev/null"], "start_timeout": 600}
    site.configure({"mcp": "mute"}, mcp={"mute": mute}, agents={"other": {}}, limits={"concurrent_runs": 1})
    site.start()
    id = site.submit("hello")
    assert site.run("hello", "other")["status"] == "completed"
    site.configure({"mcp": "mute"}, mcp={"mute": mute | {"start_timeout": 0.2}})
    site.ask("daemon.reload")
    assert site.wait(id)["status"] == "completed"
    assert "down at present: mute" in site.model.requests[-1].last


@pytest.mark.slow
def test_the_published_time_server_works_in_a_lone_run(site, model):
    command = program("mcp-server-time", Path(sys.executable).parent)
    site.configure({"mcp": "time"}, mcp={"time": {"command": command, "start_timeout": 120}})
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model.on("go", call("time__convert_time", **zones), say("done"))
    site.cli("run", "go")
    assert "T21:00:00+09:00" in model.requests[-1].results[0]


def test_a_schema_with_choices_at_its_root_is_made_acceptable_and_loose_arguments_are_taken(site, model):
    loose = OWN | {"args": [str(Path(__file__).with_name("loose_server.py"))]}
    site.configure({"tools": [], "mcp": "loose"}, mcp={"loose": loose})
    site.start()
    assert use(site, "loose__find", ids='[1, "2"]') == '{"ids": [1, 2]}'
    schema = model.requests[-1].body["tools"][0]["function"]["parameters"]
    assert "anyOf" not in schema and list(schema["properties"]) == ["ids", "name"]


@pytest.mark.parametrize("protocol", ["old", "new"])
def test_data_images_files_and_new_tools_all_arrive(site, model, monkeypatch, protocol):
    if protocol == "old":
        monkeypatch.setattr("swarm.features.mcp.wire.Client", partial(Client, mode="legacy"))
    growing = OWN | {"args": [str(Path(__file__).with_name("growing_server.py")), protocol]}
    site.configure({"tools": [], "mcp": "own"}, mcp={"own": growing}, models={"default": {"images": True}})
    site.start()
    told = use(site, "own__report", image=base64.b64encode(picture("blue")).decode())
    assert told.startswith('Found one order.\n[image left out: its data is not valid base64]\n{"order":4471}\n[Image ')
    assert [color_at(image) for image in images_in(model.requests[-1])] == [(0, 0, 1)]
    assert [path.read_bytes() for path in site.workspace.glob("attachments/*-my_data.bin")] == [b"\0\1"]
    eventually(lambda: "own__later" in [each["name"] for each in site.ask("tools.list")["tools"]])
    assert use(site, "own__later") == "1\n2"  # and not the same again as data
