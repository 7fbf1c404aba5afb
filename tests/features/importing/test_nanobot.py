from tests.support.site import warnings_of

PROGRAM = "nanobot"
CHECKLIST = "# Tasks\n\nRead twice an hour.\n\n## Active Tasks\n\n- Look at the fern\n\n## Completed\n\n- Paint\n"


def test_a_whole_home(move, site):
    site.env["TG"] = "1:from-the-environment"
    config = {
        "agents": {
            "defaults": {
                "model": "old",
                "modelPreset": "deep",
                "workspace": "~/.nanobot/workspace",
                "disabled_skills": ["off"],
            }
        },
        "modelPresets": {"deep": {"model": "deepseek/deepseek-chat", "contextWindowTokens": 64000}},
        "providers": {"openrouter": {"apiKey": "sk-or-0123456789"}, "deepseek": {"api_key": "sk-deep-0123456789"}},
        "channels": {
            "sendProgress": True,
            "telegram": {"enabled": True, "token": "${TG}", "allowFrom": ["111|ann", "*"]},
            "discord": {"enabled": True, "token": "${UNSET}"},
            "slack": {"enabled": False, "botToken": "xoxb-1", "appToken": "xapp-1"},
        },
        "tools": {
            "exec": {"enable": False},
            "mcpServers": {"Team Wiki": {"url": "https://w.example/sse", "enabledTools": ["find"]}},
        },
        "gateway": {"heartbeat": {"intervalS": 3600}},
    }
    payload = {"kind": "agent_turn", "message": "Sum up.", "originChannel": "telegram", "originChatId": "111"}
    jobs = [
        {
            "id": "j1",
            "name": "摘要",
            "schedule": {"kind": "cron", "expr": "0 9 * * 1", "tz": "Asia/Tokyo"},
            "payload": payload,
        },
        {"id": "dream", "schedule": {"kind": "every", "everyMs": 1000}, "payload": {"kind": "system_event"}},
    ]
    session = [
        {"_type": "metadata", "key": "telegram:111"},
        '{"role": "us',
        {"role": "user", "content": "The boat is Petrel"},
    ]
    move.write({"config.json": config, "workspace/cron/jobs.json": {"jobs": jobs}, "sessions/w1/abc.jsonl": session})
    move.write(
        {
            "workspace/HEARTBEAT.md": CHECKLIST,
            "workspace/USER.md": "- Ann",
            "workspace/memory/MEMORY.md": "# Facts\n\n- Tea",
        }
    )
    move.write({"workspace/memory/history.jsonl": [{"timestamp": "2026-03-01 09:00", "content": "Sold the old boat"}]})
    move.write({"workspace/skills/off/SKILL.md": "---\ndescription: Off\n---\n", "workspace/plan.txt": "x"})
    report, data = move(), move.data
    model = {"provider": "openai", "base_url": "https://api.deepseek.com/v1", "model": "deepseek-chat"}
    assert data["models"] == {"default": model | {"api_key": "${DEEPSEEK_API_KEY}", "context_window": 64000}}
    assert data["bridges"] == {"telegram": {"token": "${TG}", "allow": ["111"]}} and "UNSET" in report["chat discord"]
    assert data["users"] == {"me": {"owner": True, "accounts": ["telegram:111"]}} and "allow-all on telegram" in report
    assert data["mcp"] == {"Team-Wiki": {"url": "https://w.example/sse", "transport": "sse", "include": ["find"]}}
    schedule = {"cron": "0 9 * * 1", "timezone": "Asia/Tokyo", "prompt": "Sum up.", "deliver": ["chat:telegram:111"]}
    assert data["schedules"] == {"j1": schedule} and "shell" not in data["agents"]["main"]["tools"]
    assert data["agents"]["main"]["heartbeat"] == {"every": "1h", "deliver": ["chat:telegram:111"]}
    assert (site.workspace / "HEARTBEAT.md").read_text() == "- Look at the fern\n"
    assert (site.home.path / "memory/shared/MEMORY.md").read_text() == "# Facts\n\n- Tea\n"
    assert "switched off" in report["1 skill"] and "plan.txt" in report["working files"]
    assert sorted(move.found("boat")) == ["Sold the old boat", "The boat is Petrel"]
    assert "damaged" in report["part of the transcript telegram:111"] and not warnings_of(move.config)
    table = site.cli("import", "nanobot", move.folder, "--dry-run").stdout
    assert table.split()[:3] == ["ITEM", "RESULT", "DETAIL"] and "Stop nanobot" in table and "from-the-env" not in table


def test_jobs_that_were_changed_while_its_gateway_was_down(move):
    def job(id):
        return {"id": id, "schedule": {"kind": "every", "every_ms": 60_000}, "payload": {"message": "Stretch."}}

    changes = [{"action": "add", "params": job("new")}, {"action": "del", "params": {"job_id": "old"}}]
    move.write({"config.json": {}, "workspace/cron/jobs.json": {"jobs": [job("old"), job("kept")]}})
    move.write({"workspace/cron/action.jsonl": changes})
    move()
    assert list(move.config.schedules) == ["kept", "new"]


def test_mail_keeps_its_logins_and_always_checks_the_sender(move):
    mail = {"enabled": True, "consentGranted": True, "fromAddress": "Bot <Bot@example.org>", "verifyDkim": False}
    mail |= {
        "imapHost": "in.example.org",
        "imapUsername": "bot",
        "imapPassword": "one",
        "allowFrom": ["Ann@example.org"],
    }
    mail |= {
        "smtpHost": "out.example.org",
        "smtpPort": 465,
        "smtpUseSsl": True,
        "smtpUsername": "b",
        "smtpPassword": "two",
    }
    move.write({"config.json": {"channels": {"email": mail, "matrix": {"enabled": True, "accessToken": "t"}}}})
    move()
    bridge = move.config.bridges["email"]
    assert (bridge.address, bridge.allow, bridge.verify_sender) == ("bot@example.org", ["ann@example.org"], True)
    assert [bridge.login_at(bridge.imap), bridge.login_at(bridge.smtp)] == [("bot", "one"), ("b", "two")]
    assert bridge.smtp.port_and_tls("smtp") == (465, "implicit") and "two" not in move.site.config.read_text()
    assert "authserv_id" in move.steps and "encryption on Matrix" in move.steps
