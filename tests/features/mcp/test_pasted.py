import json
import re
import socket
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.load import load_config
from swarm.config.mcp_dialects import server_name
from swarm.core.errors import ConfigError
from tests.support.model import call, say
from tests.support.site import warnings_of
from tests.support.waiting import eventually, free_port

SERVER = str(Path(__file__).with_name("mcp_server.py"))
NPX, URL = {"command": "npx"}, "https://wiki.example.com/mcp"


def paste(site, servers, **settings):
    site.configure(**settings)
    site.config.write_text(site.config.read_text() + '"mcpServers": ' + json.dumps(servers, indent=2))
    return load_config(site.config)


@given(st.text(max_size=60) | st.text("a_- ", max_size=40))
def test_any_name_becomes_one_that_can_open_a_tools_and_stays_so(written):
    name = server_name(written)
    assert re.fullmatch(r"[A-Za-z0-9_-]{0,31}[A-Za-z0-9-]", name) and "__" not in name and server_name(name) == name


@pytest.mark.parametrize(
    ("written", "own"),
    [
        (NPX | {"type": "stdio", "description": "Notes", "autoApprove": [], "_comment": "x"}, {"transport": "stdio"}),
        (NPX | {"transport": "stdio", "type": "stdio", "disabled": False}, {"transport": "stdio"}),
        (NPX | {"type": "local", "tools": ["read"], "disabledTools": ["x"]}, {"include": ["read"], "exclude": ["x"]}),
        ({"type": "streamable-http", "url": URL, "env": {}}, {"transport": "http"}),
        ({"type": "streamableHttp", "serverUrl": URL}, {"transport": "http"}),
        ({"transport": "SSE", "url": URL}, {"transport": "sse"}),
    ],
)
def test_other_programs_keys_are_read(site, written, own):
    config = paste(site, {"Team Wiki": written})
    assert {key: getattr(config.mcp["Team-Wiki"], key) for key in own} == own
    assert config.agents["main"].mcp == ["Team-Wiki"] and not warnings_of(config)


@pytest.mark.parametrize(
    ("servers", "problem"),
    [
        ({"a b": NPX | {"argz": []}}, r":\d\d: mcpServers.a b.argz: unknown key. Did you mean 'args'"),
        ({"a b": NPX, "a-b": NPX}, "has the same name as mcpServers.a b"),
        ({"a": NPX | {"type": "http"}}, "needs a `url`"),
        ({"a": NPX | {"enabled": True, "disabled": True}}, "Keep one"),
    ],
)
def test_a_mistake_is_named_as_it_was_written(site, servers, problem):
    with pytest.raises(ConfigError, match=problem):
        paste(site, servers)


@pytest.mark.parametrize("before", ["", "timezone: UTC\n", "agents:\n    main:\n        instructions: Help.\n"])
@pytest.mark.parametrize("spacing", [None, 2, "\t"])
def test_a_block_reads_with_its_braces_and_with_any_indentation(tmp_path, before, spacing):
    whole = json.dumps({"mcpServers": {"a": NPX | {"args": ['} "// {']}}}, indent=spacing)
    inner = whole[1:-1].strip("\n")
    for block in (whole, indent(whole, "  "), indent(inner, " "), inner.strip() + ", // mine"):
        (path := tmp_path / "agents.yaml").write_text(f"{before}{block}\nstore: sqlite\n", newline="\r\n")
        assert load_config(path).mcp["a"].args == ['} "// {']


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('store: sqlite\n{\n"mcpServers": {\n"a": {"comand": "x"}}}', ":4: mcpServers.a.comand: unknown key"),
        ('store: sqlite\n{"mcpServers": {"a": {}}\n', ":2: the mcpServers block that starts here lacks a closing"),
        ('store: sqlite\n"mcpServers": {}\n}\n', ":3: .* needs an opening one"),
        ('{"mcpServers": {}}\n{"mcpServers": {}}', ":2: mcpServers: duplicate key; it is also on line 1"),
        ('mcp:\n  {"mcpServers": {"a": {"command": "x"}}}', ":2: mcp.mcpServers: belongs at the top level"),
        ('agents:\n  main:\n    "mcpServers": {"a": {}}', ":3: agents.main.mcpServers: belongs at the top level"),
    ],
)
def test_a_block_that_cannot_be_read_says_why_and_where(tmp_path, text, problem):
    (path := tmp_path / "agents.yaml").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        load_config(path)


def test_a_block_inside_a_prompt_stays_text(tmp_path):
    block = json.dumps({"mcpServers": {"a": NPX}})
    (path := tmp_path / "agents.yaml").write_text(f"agents:\n  main:\n    instructions: |-\n      {block}\n")
    assert (config := load_config(path)).agents["main"].instructions == block and not config.mcp


def test_only_an_only_agent_gets_servers_unasked_and_none_gets_a_disabled_one(site):
    servers = {"a b": NPX, "off": NPX | {"disabled": True}, "spare": NPX | {"env": {"KEY": "${env:KEY}"}}}
    assert paste(site, servers).agents["main"].mcp == ["a-b", "spare"]
    assert paste(site, servers, main={"mcp": []}).agents["main"].mcp == []
    config = paste(site, servers, agents={"other": {"mcp": ["a b", "off"]}})
    assert [agent.mcp for agent in config.agents.values()] == [[], ["a-b"]]
    unused, unfilled = warnings_of(config)
    assert "No agent has the MCP server spare" in unused and "${env:" in unfilled


def test_a_disabled_server_needs_no_extra(site, monkeypatch):
    monkeypatch.setattr("swarm.features.mcp.wiring.find_spec", lambda _: None)
    assert not warnings_of(paste(site, {"off": NPX | {"disabled": True}}))
    with pytest.raises(ConfigError, match="needs the extra"):
        warnings_of(paste(site, {"on": NPX}))


def test_a_server_named_memory_works_over_sse_beside_the_tool(site, model):
    site.spawn(port := free_port(), "sse", launcher=[SERVER], stdout=None, stderr=None)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    servers = {"memory": {"type": "sse", "url": f"http://127.0.0.1:{port}/sse", "start_timeout": 120}}
    assert "binds both" in warnings_of(paste(site, servers, main={"permissions": {"memory": "allow"}}))[0]
    eventually(listens)
    site.start()
    model.on("go", call("memory__count"), call("memory", action="add", text="Tea at five."), say("done"))
    site.run("go")
    assert model.requests[-1].results == ["call 1", "Added to MEMORY.md."]
