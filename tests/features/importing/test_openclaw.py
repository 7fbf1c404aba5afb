import json

import zstandard

from swarm.features.memory import transcripts
from tests.support.site import toolbox_of, warnings_of

PROGRAM = "openclaw"
MONDAYS = {"kind": "cron", "expr": "0 9 * * 1"}
SETTINGS = """// JSON5, as people write it
{
  env: {vars: {LAB_KEY: 'sk-lab-0123456789'}},
  models: {$include: './models.json5'},
  agents: {
    defaults: {model: {primary: "lab/org/big", fallbacks: ["claude"]},
               models: {"anthropic/claude-x": {alias: "Claude"}},
               heartbeat: {every: "45", target: "telegram", to: "111", activeHours: {start: "08:00", end: "24:00"}}},
    entries: {shop: {tools: {deny: ["group:runtime", "web_*"]}}, home: {default: true}},
  },
  commands: {ownerAllowFrom: ["telegram:111"]},
  channels: {telegram: {botToken: {source: "env", id: "TG"}, allowFrom: ["tg:111"], accounts: {
    till: {tokenFile: "till.token", dmPolicy: "allowlist", allowFrom: [333]}}}},
  bindings: [{agentId: "shop", match: {channel: "telegram", peer: {kind: "group", id: "-100"}}},
             {agentId: "shop", match: {channel: "telegram", accountId: "till"}}],
  mcp: {servers: {time: {command: "uvx", args: ["mcp-server-time"], requestTimeoutMs: 1500},}},
}"""
MODELS = """{providers: {lab: {baseUrl: "http://127.0.0.1:9/v1", apiKey: "${LAB_KEY}", api: "openai-responses",
  models: [{id: "org/big", contextWindow: 32000, maxTokens: 32000, cost: {input: 1, output: 0}}]}}}"""


def event(role, text):
    return {"type": "message", "message": {"role": role, "content": [{"type": "text", "text": text}]}}


def row(id, job, **columns):
    return {"job_id": id, "enabled": 1, "job_json": json.dumps({"name": id, "schedule": MONDAYS} | job)} | columns


def test_a_home_that_keeps_its_state_in_sqlite(move, site):
    move.write({"openclaw.json": SETTINGS, "models.json5": MODELS, ".env": "TG=1:first", "till.token": "2:second\n"})
    move.write(
        {"workspace/SOUL.md": "Be kind.", "workspace/IDENTITY.md": "Name: Claw", "workspace-shop/MEMORY.md": "- Prices"}
    )
    move.write({"workspace/memory/2026-03-01.md": "Painted the boat"})
    turn = {"payload": {"kind": "agentTurn", "message": "Sum up."}}
    topic = {"delivery": {"mode": "announce", "channel": "telegram", "to": "-100:topic:7"}}
    move.database(
        "state/openclaw.sqlite",
        channel_pairing_allow_entries=[
            {"channel_key": "telegram", "account_id": each, "entry": "222"} for each in ("default", "till")
        ],
        cron_jobs=[
            row("digest", turn | topic, agent_id="shop"),
            row("narrow", {"payload": turn["payload"] | {"toolsAllow": ["read"]}}),
            row("off", turn, enabled=0),
            row("script", {"payload": {"kind": "command", "argv": ["rm"]}}),
            row("beat", {"payload": {"kind": "heartbeat"}}, payload_kind="heartbeat", agent_id="home"),
        ],
        cron_job_scratch=[{"job_id": "beat", "content": "- Look at the fern"}],
    )
    packed = zstandard.compress(json.dumps(event("assistant", "A fine boat")).encode())
    key = {"type": "api_key", "provider": "anthropic", "key": "sk-ant-0123456789"}
    move.database(
        "agents/home/agent/openclaw-agent.sqlite",
        auth_profile_store=[{"store_json": json.dumps({"profiles": {"anthropic:default": key}})}],
        session_windows=[{"session_id": "s", "session_key": "agent:home:telegram:group:-5:topic:1"}],
        transcript_events=[
            {"session_id": "s", "seq": 2, "event_zstd": packed},
            {"session_id": "s", "seq": 1, "event_json": json.dumps(event("user", "The boat is Petrel"))},
            {"session_id": "s", "seq": 3, "event_zstd": b"not zstd"},
        ],
    )
    report, data, config = move(), move.data, move.config
    lab = {"provider": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "org/big", "api": "responses"}
    lab |= {
        "api_key": "${LAB_KEY}",
        "context_window": 32000,
        "price": {"input": 1, "output": 0},
        "fallback": ["claude-x"],
    }
    assert data["models"]["default"] == lab and config.models["claude-x"].api_key.get_secret_value() == key["key"]
    assert data["bridges"] == {
        "telegram": {"token": "${TG}", "routes": {"-100": "shop"}, "allow": ["111", "222"]},
        "telegram-till": {
            "platform": "telegram",
            "agent": "shop",
            "token": "${TELEGRAM_TILL_TOKEN}",
            "pairing": False,
            "allow": ["333"],
        },
    }
    assert config.bridges["telegram-till"].bot_token == "2:second" and config.users["me"].accounts == ["telegram:111"]
    assert {*config.agents["main"].tools} - {*config.agents["shop"].tools} == {"shell", "web_fetch"}
    assert config.mcp["time"].timeout == 1.5 and config.agents["shop"].heartbeat is None
    assert data["agents"]["main"]["heartbeat"] == {
        "every": "45m",
        "active_hours": "08:00-24:00",
        "deliver": ["chat:telegram:111"],
    }
    assert {name: (each.agent, each.deliver) for name, each in config.schedules.items()} == {
        "digest": ("shop", ["chat:telegram:-100/7"])
    }
    assert "switched off" in report["job off"] and "command" in report["job script"] and "job beat" not in report
    assert (site.workspace / "SOUL.md").read_text() == "Be kind.\n\nName: Claw\n"
    assert (site.workspace / "HEARTBEAT.md").read_text() == "- Look at the fern\n"
    assert (site.home.path / "memory/private.shop/MEMORY.md").read_text() == "- Prices\n"
    (group,) = site.read(transcripts.of_user, ["telegram:group:-5"])
    assert [each["text"] for each in group["messages"]] == ["The boat is Petrel", "A fine boat"]
    assert move.found("painted") == ["Painted the boat"] and "damaged" in report["part of the transcript s"]


def test_a_home_that_keeps_its_state_in_files_and_a_secret_that_a_command_would_give(move, site):
    ran = site.folder / "ran"
    settings = {
        "agents": {"list": [{"id": "main", "model": "ollama/qwen3", "sandbox": {"mode": "all"}}, {"id": "guest"}]},
        "secrets": {"providers": {"vault": {"source": "exec", "command": "touch", "args": [str(ran)]}}},
        "channels": {
            "slack": {"botToken": {"source": "exec", "provider": "vault", "id": "slack"}},
            "discord": {"token": "abc", "dm": {"policy": "open", "allowFrom": ["*", "<@7>", "8"]}},
        },
        "bindings": [{"agentId": "guest", "match": {"channel": "discord", "peer": {"kind": "direct", "id": "8"}}}],
    }
    job = {
        "id": "a",
        "schedule": {"kind": "every", "everyMs": 60_000},
        "payload": {"kind": "systemEvent", "text": "Stretch."},
    }
    move.write({"openclaw.json": settings, "cron/jobs.json": {"version": 1, "jobs": [job]}})
    move.write({"credentials/discord-allowFrom.json": {"allowFrom": ["9"]}, "workspace/HEARTBEAT.md": "# Empty"})
    move.write({"agents/main/sessions/s1.jsonl": [{"type": "session"}, event("user", "The boat is Petrel")]})
    report = move()
    assert "does not run" in report["chat slack"] and not ran.exists()
    assert (
        move.config.bridges["discord"].allow == ["7", "9"]
        and "8 is not let in" in report["a route to guest on discord"]
    )
    assert "shell" not in move.config.agents["main"].tools and move.config.schedules["a"].every == 60
    assert "calls no model" in report["heartbeat"] and move.found("boat") == ["The boat is Petrel"]
    assert all("approve" in each for each in warnings_of(move.config))


def test_a_denied_tool_costs_only_its_like(move):
    policies = {"main": {"deny": ["write"]}, "patch": {"deny": ["apply_patch"]}, "reader": {"allow": ["read"]}}
    entries = {name: {"tools": each} for name, each in policies.items()}
    move.write({"openclaw.json": {"agents": {"entries": entries}, "tools": {"web": {"search": {"apiKey": "brave-1"}}}}})
    report, config = move(), move.config
    main, patch, reader = ({*toolbox_of(config).select(each.tools)} for each in config.agents.values())
    assert patch - main == {"write_file"} and report["some tools"].startswith("left out: write_file, as")
    assert {"read_file", "list_files"} < reader and {"write_file", "edit_file", "web_search"} < patch - reader


def test_settings_that_include_themselves_are_left_out(move):
    move.write({"openclaw.json": {"$include": ["openclaw.json"] * 50}, "workspace/USER.md": "- Ann"})
    report = move()
    assert "includes itself" in report["openclaw.json"] and report["USER.md"].startswith("imported")
