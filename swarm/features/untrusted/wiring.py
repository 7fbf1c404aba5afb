"""Marks a session for what comes with its task, for the tools that `sources` names, and for notes in memory.

Other marks are made where text moves: by `Tool.untrusted`, `Origin.untrusted` and `journal.untrusted_sources`.
"""

from dataclasses import replace

from swarm.agent.run import Run
from swarm.config.root import Config
from swarm.daemon.checks import require_name, require_tool
from swarm.daemon.node import Node
from swarm.daemon.wiring import Wiring
from swarm.features.untrusted import notes
from swarm.tools.registry import Toolbox


def check(config: Config, toolbox: Toolbox) -> None:
    """A misspelt source would never match, and its rules would lapse unnoticed."""
    triggers = [name for agent in config.agents.values() for name in agent.triggers]
    declared = [name for name, tool in toolbox.tools.items() if f"plugin:{name}" in tool.untrusted]
    known = {
        "mcp": list(config.mcp),
        "a2a": list(config.a2a),
        "webhook": list(config.webhooks.incoming),
        "trigger": triggers,
        "plugin": declared,
    }
    for agent, settings in config.agents.items():
        for index, source in enumerate(settings.untrusted.sources):
            key, (kind, _, name) = ("agents", agent, "untrusted", "sources", index), source.partition(":")
            if kind == "tool" and name.partition("__")[0] not in config.mcp:
                require_tool(config, key, name, toolbox)
            elif name and kind in known:
                require_name(config, key, name, known[kind], "untrusted tool" if kind == "plugin" else kind)


async def start(node: Node) -> None:
    hooks = node.harness.hooks
    hooks.restrict_tools.append(_declare_listed_tools)
    hooks.after_begin.append(_mark_task)
    hooks.before_request.append(notes.NoteReader().before_request)
    hooks.gates.append(notes.before_write)


def _listed(config: Config) -> set[str]:
    """By any agent, as one agent's text reaches another through a child, memory or the archive."""
    return {source for agent in config.agents.values() for source in agent.untrusted.sources}


def _declare_listed_tools(run: Run) -> None:
    for source in sorted(_listed(run.config)):
        kind, _, name = source.partition(":")
        for tool in list(run.tools.values()) if kind == "tool" else ():
            if name in (tool.name, tool.toolset):
                run.tools[tool.name] = replace(tool, untrusted=(*tool.untrusted, source))


def _mark_task(run: Run) -> None:
    origin = run.lease.origin
    kind = origin.source.partition(":")[0]
    via = {"child": "its parent", "message": "a message", "schedule": "a job", "heartbeat": "an earlier report"}
    run.mark_untrusted(origin.untrusted, via.get(kind, ""))
    if kind in ("trigger", "webhook") or (kind in ("bus", "http") and kind in _listed(run.config)):
        run.mark_untrusted([origin.source])
    if origin.files:
        run.mark_untrusted(["attachment"])


WIRING = Wiring(check=check, start=start)
