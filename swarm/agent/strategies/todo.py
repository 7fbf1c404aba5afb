"""The `todo` tool: a plan for the plain loop, which compression carries over."""

from swarm.agent.act import RunContext
from swarm.core.entries import Note
from swarm.core.errors import ToolError
from swarm.core.text import valid
from swarm.tools.registry import tool


@tool(effect="idempotent")
async def todo(context: RunContext, items: list[str] | None = None) -> str:
    """Keep your plan for a long task. It stays in view when the conversation is shortened.

    Args:
        items: The whole list, which replaces the last. Begin each with [ ] or, once done, [x]. Omit to read it.
    """
    run = context.run
    if items is not None:
        text = run.harness.mask(valid("\n".join(f"- {' '.join(item.split())}" for item in items if item.strip())))
        if len(text) > (limit := run.agent.plan.todo_chars):
            raise ToolError(f"the list has {len(text)} characters, and plan.todo_chars is {limit}. Shorten it.")
        run.record(Note("plan", text))
    return run.conversation.notes.get("plan") or "The list is empty."
