import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.features.importing.plan import Plan
from swarm.features.importing.readers import READERS
from swarm.features.importing.settings import Settings
from tests.support.site import toolbox_of

SERVERS = {"a": {"command": "a", "args": ["b"], "env": {"C": "d"}}, "e": {"url": "https://e.example", "timeout": 5}}
HERMES = {
    "model": {"default": "m", "provider": "custom", "base_url": "http://127.0.0.1:9"},
    "timezone": "UTC",
    "delegation": {"max_spawn_depth": 1},
    "platforms": {"telegram": {"enabled": True, "token": "1:a", "extra": {"allow_from": [1]}}},
    "skills": {"external_dirs": ["~/more"]},
    "mcp_servers": SERVERS,
}
OPENCLAW = {
    "env": {"A": "b"},
    "agents": {
        "defaults": {"model": "openai/m", "heartbeat": {"every": "1h", "activeHours": {"start": "8", "end": "9"}}},
        "list": [{"id": "a", "default": True, "workspace": "w"}, {"id": "b", "model": {"primary": "ollama/n"}}],
    },
    "channels": {"telegram": {"enabled": True, "accounts": {"a": {"botToken": "1:a", "allowFrom": [1]}}}},
    "bindings": [{"agentId": "b", "match": {"channel": "telegram", "accountId": "*", "peer": {"id": "-1"}}}],
    "mcp": {"servers": SERVERS},
}
NANOBOT = {
    "agents": {"defaults": {"model": "gpt-x", "workspace": "w", "maxToolIterations": 9, "fallbackModels": ["n"]}},
    "providers": {"openai": {"apiKey": "k", "extraBody": {"top_p": 1}}},
    "channels": {"telegram": {"enabled": True, "token": "1:a", "allowFrom": ["1"]}},
    "tools": {"mcpServers": SERVERS},
}
ODD = [None, True, -1, 1e30, "", "${UNSET}", "a b\n\0\ud800", "~nobody/" + "x" * 300, [], [[None]], {}, {"a": {"b": 1}}]


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


@pytest.mark.parametrize(("program", "clean"), [("hermes", HERMES), ("openclaw", OPENCLAW), ("nanobot", NANOBOT)])
@settings(max_examples=20)
@given(data=st.data())
def test_whatever_stands_in_a_setting_the_rest_passes_the_check(tmp_path_factory, program, clean, data):
    found = list(places(written := deepcopy(clean)))
    for place in data.draw(st.lists(st.integers(0, len(found) - 1), min_size=1, max_size=3)):
        holder, key = found[place]
        holder[key] = data.draw(st.sampled_from(ODD))
    folder, reader = tmp_path_factory.mktemp(program), READERS[program]
    (folder / reader.marks[0]).write_text(json.dumps(written))
    reader.read(plan := Plan(program, folder))
    config = Settings(plan, folder / "agents.yaml").config
    assert "main" in config.agents and "memory" in toolbox_of(config).names
