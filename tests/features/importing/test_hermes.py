"""Hermes's folder, and what is the same for every program."""

import json
import sqlite3
import stat
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.config.load import load_config
from swarm.features.importing.plan import Plan
from swarm.features.importing.settings import Settings
from swarm.features.importing.source import Secret
from tests.support.model import call, say
from tests.support.site import warnings_of
from tests.support.waiting import eventually

PROGRAM = "hermes"
KEY, TOKEN = "sk-own-0123456789", "1:telegram-token-abc"
SKILL = "---\nname: {0}\ndescription: How to {0}\n---\nDo it."
MONDAYS = {"kind": "cron", "expr": "0 9 * * 1"}


def job(name, **fields):
    return {"id": name, "name": name, "prompt": "Sum up.", "schedule": MONDAYS, "deliver": "local"} | fields


def said(session, role, content, **more):
    return {"session_id": session, "role": role, "content": content, "timestamp": 1767225600.0, "active": 1} | more


@pytest.fixture
def home(move, model):
    config = {"model": {"default": "scripted", "provider": "custom", "base_url": model.url, "api_key": "${OWN_KEY}"}}
    move.write(
        {
            "config.yaml": config | {"timezone": "Europe/Oslo", "agent": {"max_turns": 40}, "from_the_future": [1]},
            ".env": f"OWN_KEY={KEY}\nOPENAI_API_KEY=sk-unused-0123456789\n",
            "SOUL.md": "Speak like a sailor.",
            "memories/MEMORY.md": f"The shop closes\nat six.\n§\nThe key is {KEY}.",
            "memories/USER.md": "Ann likes short answers.",
            "cron/jobs.json": {"jobs": [job("Weekly digest", prompt="Sum up ${HOME}.\nBe brief.", skills=["brew"])]},
            "skills/kitchen/brew/SKILL.md": SKILL.format("brew"),
            "skills/kitchen/brew/scripts/boil.sh": "#!/bin/sh\n",
            "skills/stock/SKILL.md": SKILL.format("stock"),
            "skills/.archive/old/SKILL.md": SKILL.format("old"),
            "skills/.bundled_manifest": "stock:0a1b\n",
        }
    )
    calls = json.dumps([{"id": "c", "function": {"name": "web_search", "arguments": '{"query": "tides"}'}}])
    move.database(
        "state.db",
        sessions=[{"id": "s1", "source": "cli", "newer": 1}, {"id": "s2", "source": "telegram", "user_id": "222"}],
        messages=[
            said("s1", "user", "\0json:" + json.dumps([{"type": "text", "text": "The boat is called Petrel"}])),
            said("s1", "user", "Taken back: albatross", active=0),
            said("s1", "assistant", None, tool_calls=calls, active=0, compacted=1),
            said("s1", "tool", f"High water at noon. {KEY}", tool_name="web_search"),
            said("s2", "user", "My boat is called Puffin"),
        ],
    )
    return move


@pytest.mark.both_stores
def test_an_imported_agent_has_its_persona_memory_skills_jobs_and_past(home, site, model, store_setting):
    if store_setting != "sqlite":
        home("--config", "first.yaml", "--home", "first")
        site.config.write_text((site.folder / "first.yaml").read_text() + f"store: {store_setting}\n")
    report = home()
    assert "came with Hermes" in report["1 skill"] and not warnings_of(home.config)
    assert (site.folder / ".env").read_text() == f"OWN_KEY='{KEY}'\n" and KEY not in site.config.read_text()
    assert stat.S_IMODE((site.folder / ".env").stat().st_mode) == 0o600
    assert (home.config.timezone, home.config.agents["main"].budget.iterations) == ("Europe/Oslo", 40)
    assert (site.home.path / "skills/brew/scripts/boil.sh").stat().st_mode & stat.S_IXUSR
    site.start()
    model.on("which boat", call("session_search", query="boat"), say("Petrel"))
    site.run("which boat")
    asked = model.requests[-1]
    for text in (
        "like a sailor",
        "- The shop closes\n  at six.",
        "The key is [secret].",
        "short answers",
        "How to brew",
    ):
        assert text in asked.system
    assert "How to old" not in asked.system and "How to stock" not in asked.system
    assert "2026-01-01" in (found := asked.results[0]) and "Petrel" in found and "Puffin" not in found
    model.on("Sum up", say("Three orders."))
    site.cli("schedule", "run", "weekly-digest")
    eventually(lambda: "Use the skill brew.\nSum up ${HOME}.\nBe brief." in model.requests[-1].last)
    assert (
        home.found("albatross") == []
        and home.found("tides")
        and home.found("water") == ["High water at noon. [secret]"]
    )


def test_a_dry_run_writes_nothing_and_a_second_run_adds_only_what_is_new(home, site):
    before = home.files(site.folder)
    dry = home("--dry-run")
    assert home.files(site.folder) == before and home() == dry
    memory, soul = site.home.path / "memory/shared/MEMORY.md", site.workspace / "SOUL.md"
    memory.write_text("- Mine\n")
    soul.write_text("Mine")
    written = site.config.read_text(), (site.folder / ".env").read_text()
    with closing(sqlite3.connect(home.folder / "state.db")) as live:
        live.execute("INSERT INTO messages (session_id, role, content, active) VALUES ('s1', 'user', 'A red boat', 1)")
        live.commit()
        again = home()
    assert [item for item, result in again.items() if result.startswith("imported")] == ["transcripts"]
    assert (site.config.read_text(), (site.folder / ".env").read_text()) == written
    assert (memory.read_text(), soul.read_text()) == ("- Mine\n", "Mine") and "never overwritten" in again["SOUL.md"]
    assert len(home.found("boat")) == 3


def test_a_configuration_that_exists_stays_and_says_where_things_go(home, site):
    site.configure({"memory": {"scope": "family", "max_chars": 36}})
    (site.folder / ".env").write_text("OWN_KEY=another")
    before = site.config.read_text()
    report = home()
    assert site.config.read_text() == before and "agents.hermes.yaml" in home.steps
    assert report["job weekly-digest"].startswith("proposed")
    assert (site.folder / ".env").read_text() == f"OWN_KEY=another\nOWN_KEY_2='{KEY}'\n"
    assert load_config(site.folder / "agents.hermes.yaml").models["default"].api_key.get_secret_value() == KEY
    assert (site.home.path / "memory/family/MEMORY.md").read_text() == "- The key is [secret].\n"
    assert "max_chars (36)" in report["the rest of MEMORY.md"] and "at six" in home.found("shop")[0]


@pytest.mark.parametrize("name", ["config.yaml", "cron/jobs.json", "state.db", "memories/USER.md"])
def test_a_damaged_file_costs_only_its_own_part(home, site, name):
    home.write({name: b"\xff" * 200 if name.endswith((".db", ".md")) else f"a: 1\n{{[ {KEY}"})
    report = home()
    parts = {"model default": "config.yaml", "job weekly-digest": "cron/jobs.json", "transcripts": "state.db"}
    for item, file in (parts | {"USER.md": "memories/USER.md", "MEMORY.md": None}).items():
        assert report.get(item, "").startswith("imported") == (file != name)
    assert KEY not in str(report) and ("shell" in home.config.agents["main"].tools) == (name != "config.yaml")


def test_imported_transcripts_are_exported_forgotten_and_pruned_like_others(home, site):
    home()
    assert site.json("runs") == [] and len(site.cli("export").stdout.splitlines()) == 2
    (held,) = site.json("users", "export", "telegram:222")["imported"]
    assert [each["text"] for each in held["messages"]] == ["My boat is called Puffin"]
    site.cli("users", "forget", "telegram:222")
    assert home.found("boat") == ["The boat is called Petrel"]
    site.config.write_text(site.config.read_text() + "retention: {keep: 1d}\n")
    site.start()
    eventually(lambda: not site.ask("memory.search", query="boat"))


def test_access_is_never_widened(move):
    env = f"TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_ALLOWED_USERS=111, @bob\nGATEWAY_ALLOW_ALL_USERS=true\n"
    env += "GATEWAY_ALLOWED_USERS=U01\nSLACK_BOT_TOKEN=xoxb-1\nWHATSAPP_ENABLED=true\nTELEGRAM_HOME_CHANNEL=111"
    config = {"terminal": {"backend": "docker"}, "agent": {"disabled_toolsets": ["web"]}, "approvals": {"mode": "off"}}
    theirs = job("theirs", deliver="origin", origin={"platform": "telegram", "chat_id": "222"})
    move.write(
        {".env": env, "config.yaml": config, "cron/jobs.json": {"jobs": [theirs, job("ours", deliver="telegram")]}}
    )
    move.write({"platforms/pairing/telegram-approved.json": {"222": {"user_name": "Bo"}}, "../private.md": "Private"})
    (move.folder / "SOUL.md").symlink_to(move.folder.parent / "private.md")
    (move.folder / "skills/leak").mkdir(parents=True)
    (move.folder / "skills/leak/SKILL.md").symlink_to(move.folder.parent / "private.md")
    report = move()
    assert "links to a file outside" in report["skill leak"]
    assert move.data["bridges"] == {"telegram": {"token": "${TELEGRAM_TOKEN}", "allow": ["111", "222"]}}
    assert move.config.owner is None and "accounts" in move.steps
    assert not {"shell", "web_fetch"} & {*move.config.agents["main"].tools}
    for item in ("allow-all on telegram", "users on telegram", "chat slack", "chat whatsapp", "shell", "SOUL.md"):
        assert report[item].startswith("left out")
    jobs = {name: (each.deliver, each.user) for name, each in move.config.schedules.items()}
    assert jobs == {"theirs": (["chat:telegram:222"], "telegram:222"), "ours": (["chat:telegram:111"], None)}


def test_mail_comes_once_and_variables_may_stand_in_the_settings(move):
    env = "EMAIL_ADDRESS=bot@gmail.com\nEMAIL_PASSWORD=abcd efgh\nEMAIL_IMAP_HOST=imap.gmail.com\n"
    env += "EMAIL_SMTP_HOST=smtp.gmail.com\nEMAIL_HOME_ADDRESS=Ann@example.org\nEMAIL_TRUST_FROM_HEADER=true"
    move.write({".env": env, "profiles/clone/.env": env, "cron/jobs.json": [job("digest", deliver="email")]})
    move.write({"config.yaml": {"EMAIL_ALLOWED_USERS": "ann@example.org,*@example.org"}})
    report = move()
    servers = {"imap": {"host": "imap.gmail.com", "tls": "implicit"}}
    servers |= {"smtp": {"host": "smtp.gmail.com", "port": 587, "tls": "starttls"}}
    login = {"address": "bot@gmail.com", "password": "${EMAIL_PASSWORD}", "allow": ["ann@example.org"]}
    assert move.data["bridges"] == {"email": login | servers} and "has its address" in report["chat email of clone"]
    assert move.config.schedules["digest"].deliver == ["chat:email:ann@example.org"] and not warnings_of(move.config)


def test_jobs_that_swarm_would_run_otherwise_are_left_out(move):
    left = {
        "paused": {"enabled": False},
        "script": {"script": "check.py"},
        "thrice": {"repeat": {"times": 3}},
        "past": {"schedule": {"kind": "once", "run_at": "2020-01-01T09:00:00"}},
        "wrong": {"schedule": {"kind": "cron", "expr": "61 * * * *"}},
    }
    later = {"kind": "once", "run_at": f"{time.gmtime().tm_year + 2}-01-01T09:00:00+00:00"}
    kept = [job("a", schedule={"kind": "interval", "minutes": 90}), job("a", schedule=later, repeat={"times": 1})]
    move.write(
        {"config.yaml": {}, "cron/jobs.json": {"jobs": [*(job(name, **each) for name, each in left.items()), *kept]}}
    )
    report = move()
    assert all(report[f"job {name}"].startswith("left out") for name in left)
    assert {name: each.every or each.at for name, each in move.config.schedules.items()} == {
        "a": 5400,
        "a-2": later["run_at"],
    }


def test_each_setting_key_and_job_has_its_row(move, site):
    config = {"timezone": "Asia/Tokyo", "agent": {"system_prompt": "Be a sailor.", "verbose": True}, "tts": {"a": 1}}
    jobs = [job("Café: résumé"), job("b2", deliver="telegram:111") | {"name": "摘要\n"}]
    env = f"BRAVE_API_KEY={KEY}\nFAL_KEY=fal-0123456789\nTELEGRAM_BOT_TOKEN={TOKEN}"
    move.write({"config.yaml": config, ".env": env, "cron/jobs.json": jobs})
    report, config = move(), move.config
    assert config.agents["main"].instructions == "Be a sailor." and report["system prompt"].startswith("imported")
    assert config.web_search.api_key.get_secret_value() == KEY and "web_search" in config.agents["main"].tools
    assert report["web search"] == "imported: with brave" and report["other secrets"].endswith("uses FAL_KEY")
    assert report["other settings"].endswith("read agent.verbose, tts")
    assert report["job b2"] == 'imported: "摘要": cron 0 9 * * 1 in Asia/Tokyo, to chat:telegram:111'
    assert "  # Café: résumé\n  cafe-resume:\n" in (text := site.config.read_text()) and "  # 摘要\n  b2:\n" in text


def test_profiles_become_agents_with_their_own_models_servers_and_memory(move, site):
    ran, site.env["_"] = site.folder / "ran", "/usr/bin/swarm"  # as a shell sets it
    server = {
        "command": "touch",
        "args": [str(ran), "--api-key", "short"],
        "env": {"PAT": "ghp_x", "TZ": "Europe/Oslo"},
    }
    move.write(
        {
            "config.yaml": {
                "model": "anthropic/claude-x",
                "fallback_providers": [{"provider": "lab"}, {"provider": "nous", "model": "h"}],
            }
            | {"providers": {"lab": {"api": "http://127.0.0.1:9/v1", "default_model": "qwen3:8b"}}},
            ".env": f"OPENROUTER_API_KEY={KEY}",
            "profiles/Shop Keeper/config.yaml": {"model": {"default": "anthropic/claude-y", "provider": "anthropic"}}
            | {"mcp_servers": {"memory": server | {"tools": {"exclude": ["rm"]}}, "bad": {}}},
            "profiles/Shop Keeper/memories/MEMORY.md": "Prices rise in May.",
        }
    )
    report = move()
    assert move.data["models"] == {
        "default": {"provider": "openai", "base_url": "https://openrouter.ai/api/v1", "model": "anthropic/claude-x"}
        | {"api_key": "${OPENROUTER_API_KEY}", "fallback": ["qwen3-8b"]},
        "qwen3-8b": {"provider": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "qwen3:8b"},
        "claude-y": {"provider": "anthropic", "model": "claude-y"},
    }
    assert (
        "login" in report["model h"]
        and "models.claude-y.api_key" in move.steps
        and "`command`" in report["MCP server bad"]
    )
    written = {
        "args": [str(ran), "--api-key", "${MEMORY_ARGUMENT}"],
        "env": {"PAT": "${MEMORY_PAT}", "TZ": "Europe/Oslo"},
    }
    assert move.data["mcp"] == {"memory": server | written | {"exclude": ["rm"]}} and not ran.exists()
    agents = move.config.agents
    assert [(each.model, each.mcp) for each in agents.values()] == [(None, []), ("claude-y", ["memory"])]
    assert site.cli("memory", "show", "--agent", "Shop-Keeper").stdout.strip() == "- Prices rise in May."
    assert not (site.home.path / "memory/shared").exists() and not warnings_of(move.config)


def test_a_wrong_folder_and_a_target_inside_the_source_are_refused(home, site):
    assert "has no config.yaml" in site.cli("import", "hermes", site.workspace, code=2).stderr
    assert "Did you mean 'hermes'" in site.cli("import", "hermez", code=2).stderr
    assert "only read" in site.cli("import", "hermes", home.folder, "--config", home.folder / "a.yaml", code=2).stderr


TEXT = st.text(st.characters(exclude_categories=("Cs", "Cc")) | st.sampled_from("\n'\"\\#") | st.just("$"), min_size=1)


@settings(max_examples=40)
@given(
    secret=TEXT | st.just("${A}"), text=TEXT | st.sampled_from(["${A}", "$${A}", "no", "1e3", "0o7", ".5e3", "NULL"])
)
def test_any_secret_and_any_text_read_back_as_they_were(tmp_path_factory, secret, text):
    plan = Plan("hermes", folder := tmp_path_factory.mktemp("written"))
    plan.add_agent("main").settings["instructions"] = text
    plan.servers["a"] = {"command": "a", "args": [Secret(secret, "1 odd näme")]}
    Settings(plan, folder / "agents.yaml").write(dry_run=False)
    config = load_config(folder / "agents.yaml")
    assert (config.mcp["a"].args, config.agents["main"].instructions) == ([secret], text)
