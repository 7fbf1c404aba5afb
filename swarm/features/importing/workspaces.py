"""A workspace as OpenClaw and nanobot lay it out, with persona files, memory and daily notes."""

from pathlib import Path

from swarm.features.importing import messages
from swarm.features.importing.plan import Agent, Plan

_PERSONA = {"SOUL.md": ("SOUL.md", "IDENTITY.md"), "AGENTS.md": ("AGENTS.md", "TOOLS.md")}
_MEMORY = {"MEMORY.md": ("MEMORY.md", "memory.md", "memory/MEMORY.md"), "USER.md": ("USER.md",)}
_KNOWN = {"HEARTBEAT.md", "BOOTSTRAP.md", "memory", "skills", "sessions", "cron", "cron.lock", "prompts"}


def read(plan: Plan, agent: Agent, workspace: Path) -> None:
    for files, into in ((_PERSONA, agent.persona), (_MEMORY, agent.memory)):
        for name, parts in files.items():
            texts = dict.fromkeys(plan.read_notes(workspace / each, workspace) for each in parts)
            into[name] = "\n\n".join(filter(None, texts))
    notes = [path for path in workspace.glob("memory/**/*.md") if path != workspace / "memory/MEMORY.md"]
    agent.archives.append(lambda: messages.note_files(plan, workspace, notes))
    known = _KNOWN.union(*_PERSONA.values(), *_MEMORY.values())
    if others := [path.name for path in sorted(workspace.glob("[!.]*")) if path.name not in known]:
        why = f"{', '.join(others[:3])}{', …' * bool(others[3:])} in {workspace}. Copy what the agent needs"
        plan.report.left_out(agent.item("working files"), why)
