"""Importing into a swarm that has been lived in, or that came from another program."""

import shutil

from swarm.config.load import load_config
from swarm.features.importing import templates
from swarm.features.importing.plan import Plan

PROGRAM = "hermes"
SKILL = "---\nname: brew\ndescription: How to brew\n---\n{}"
MONDAYS = {"kind": "cron", "expr": "0 9 * * 1"}


def test_what_was_removed_in_swarm_stays_removed_when_the_source_has_grown(move, site):
    notes = "Ann rows.\n§\nBo sails.\n§\nCy swims."
    move.write({"memories/MEMORY.md": notes, "SOUL.md": "Be kind.", "skills/brew/SKILL.md": SKILL.format("Tea.")})
    sessions = [{"id": "s", "source": "telegram", "user_id": "222"}]
    move.database("state.db", sessions=sessions, messages=[{"session_id": "s", "role": "user", "content": "My boat"}])
    assert "that of the import" in move()["dates in s"]
    memory = site.home.path / "memory/shared/MEMORY.md"
    site.cli("users", "forget", "telegram:222")
    (site.workspace / "SOUL.md").unlink()
    shutil.rmtree(site.home.path / "skills/brew")
    for new, kept in (("Di dives.", "- Ann rows.\n- Cy swims.\n"), ("Ed skis.", "- Cy swims.\n- Di dives.\n")):
        memory.write_text(kept)
        move.write({"memories/MEMORY.md": (notes := f"{notes}\n§\n{new}")})
        assert move("--dry-run") == (report := move()) and memory.read_text() == f"{kept}- {new}\n"
    for item in ("part of MEMORY.md", "SOUL.md", "skill brew", "some transcripts"):
        assert "came before" in report[item]
    assert not (move.found("boat") or [*site.workspace.glob("SOUL*")] or (site.home.path / "skills/brew").exists())


def test_a_second_program_keeps_its_jobs_skills_zone_and_persona(move, site):
    job = {"id": "a", "name": "Digest", "schedule": MONDAYS}
    move.write({"config.yaml": {"timezone": "Europe/Oslo"}, "cron/jobs.json": [job | {"prompt": "Sum up."}]})
    move.write({"SOUL.md": "Be kind.", "skills/brew/SKILL.md": SKILL.format("Tea.")})
    move()
    move.program, move.folder = "nanobot", site.folder / "second"
    move.write({"config.json": {"agents": {"defaults": {"timezone": "Asia/Tokyo"}}}})
    move.write({"workspace/cron/jobs.json": [job | {"payload": {"message": "Use brew."}}]})
    move.write({"workspace/SOUL.md": "Be brief.", "workspace/skills/brew/SKILL.md": SKILL.format("Beer.")})
    report, proposed = move(), load_config(site.folder / "agents.nanobot.yaml")
    assert {name: each.timezone for name, each in proposed.schedules.items()} == {"digest-nanobot": "Asia/Tokyo"}
    assert proposed.agents["main"].heartbeat.timezone == "Asia/Tokyo" and "stays Europe/Oslo" in move.steps
    assert "as brew-nanobot" in report["skill brew"] and "prompt of digest-nanobot" in move.steps
    assert "Both files have agents.main" in move.steps and "SOUL.nanobot.md" in report["SOUL.md"]
    assert [(site.workspace / each).read_text() for each in ("SOUL.md", "SOUL.nanobot.md")] == [
        "Be kind.\n",
        "Be brief.\n",
    ]
    assert "Beer." in site.cli("skills", "show", "brew-nanobot").stdout
    assert move()["skill brew"].startswith("already there") and not [*site.folder.rglob("*nanobot-2*")]
    move.write({"config.json": {}})
    assert move()["agents.nanobot-2.yaml"].startswith("proposed")


def test_overflow_and_secrets_leave_a_word_and_no_secret(move, site):
    move.program, secret = "nanobot", "hunter22"
    notes = "## Suppliers\n" + "".join(f"- Number {number} delivers on time\n" for number in range(400))
    said = [{"role": "user", "content": f"Try {secret}", "timestamp": "yesterday"}]
    said += [{"role": "assistant", "content": "It works", "timestamp": "2026-03-01T12:00:00"}]
    move.write({"config.json": {}, "workspace/memory/MEMORY.md": f"{notes}- The wifi password is {secret}"})
    move.write({"sessions/cli_a.jsonl": said})
    report, folder = move(), site.home.path / "memory/shared"
    kept = (folder / "MEMORY.md").read_text()
    assert 5900 < len(kept) <= 6000 and "Number 399 " in kept and "session_search" in kept
    assert (folder / "MEMORY.nanobot.md").read_text().startswith("## Suppliers\n- Number 0 ")
    assert "MEMORY.nanobot.md" in report["the rest of MEMORY.md"] and move.found("17")[0].startswith("## Suppliers")
    assert "1 secret" in report["secrets in MEMORY.md"] and "secrets in transcripts" in report
    assert not [path for path in site.home.path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert "'yesterday'" in report["dates in cli:a"] and "beside it" in report["dates in cli:a"]


def test_a_template_gets_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(templates, "_known", lambda: templates.digests("USER.md", "(Your name)"))
    (tmp_path / "USER.md").write_bytes(b"\xef\xbb\xbf(Your  name)\r\n")
    plan = Plan("nanobot", tmp_path)
    assert plan.read_notes(tmp_path / "USER.md", tmp_path) == "" and "nothing was written" in plan.report.rows[0].detail
