"""The tools by which an agent changes SOUL.md and HEARTBEAT.md as it changes its memory: locked, once and on record."""

from dataclasses import replace
from pathlib import Path

from swarm.agent.run import Run
from swarm.features.approvals.permissions import permission_of
from swarm.features.memory.files import workspace_file
from swarm.features.memory.tools import Action, change_entry
from swarm.tools.context import Context
from swarm.tools.registry import Tool, tool


async def _edit_soul(context: Context, action: Action, text: str, old: str | None = None) -> str:
    """Change SOUL.md: your standing rules on tone, language and manner.

    Args:
        text: The rule, as one sentence.
        old: For replace: the rule as it stands.
    """
    return await _change(context, context.run.workspace, "SOUL.md", action, text, old)


async def _edit_heartbeat(context: Context, action: Action, text: str, old: str | None = None) -> str:
    """Change HEARTBEAT.md: the checklist that you go through at regular times, to tell the user any news.

    Args:
        text: What to check and when to speak up, as one sentence that is clear without this conversation.
        old: For replace: the item as it stands.
    """
    run = context.run
    return await _change(context, run.config.workspace_of(run.home, context.agent), "HEARTBEAT.md", action, text, old)


async def _change(context: Context, folder: Path, name: str, action: Action, text: str, old: str | None) -> str:
    run = context.run
    target = workspace_file(run.store, run.home, run.agent.memory, folder.resolve() / name)
    return await change_entry(context, target, action, text, old, "shown_chars")


def _as_tool(made: Tool, guidance: str) -> Tool:
    return replace(made, guidance=guidance, permitted_as="memory", gives_way=True)


edit_soul = _as_tool(
    tool(name="edit_soul", effect="idempotent")(_edit_soul),
    'Manner: when you are asked to behave differently from now on, such as "be terser", call `edit_soul`.',
)
edit_heartbeat = _as_tool(
    tool(name="edit_heartbeat", effect="idempotent")(_edit_heartbeat),
    'Watching: when you are asked to "keep an eye on" something, or to stop that, call `edit_heartbeat`.',
)


async def provide(run: Run) -> None:
    """Give the tools to an agent that could write these files anyway, in a conversation with the files' owner."""
    if not (run.is_conversation and "memory" in run.tools and (writer := run.tools.get("write_file"))):
        return
    if (permission := permission_of(run.agent, writer)).default != "allow" or permission.has_rules:
        return
    is_owner = run.config.owner in (None, run.config.user_of(run.lease.user))
    is_shared = not (run.agent.isolates_users and run.lease.user)
    has_checklist = run.agent.heartbeat is not None and run.agent.heartbeat.prompt is None
    may_watch = has_checklist and is_owner and (is_shared or run.config.owner is not None)
    for each, applies in ((edit_soul, is_owner or not is_shared), (edit_heartbeat, may_watch)):
        if applies and run.harness.toolbox.tools.get(each.name) is each:
            run.tools.setdefault(each.name, each)
