"""The `todo` tool: a plan for the plain loop, which compression carries over."""

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.conversation import Fold
from swarm.core.entries import LEGACY_NOTES, Entry, FeatureEntry, entry
from swarm.core.errors import ToolError
from swarm.core.text import valid
from swarm.tools.registry import tool


@entry("Todo")
class Todo(FeatureEntry):
    text: str


LEGACY_NOTES["plan"] = lambda _, text: Todo(text)


class TodoList(Fold, entries=[Todo]):
    """It outlasts the run that wrote it."""

    text = ""

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, Todo):
            self.text = entry.text

    def inherited(self) -> list[Entry]:
        return [Todo(self.text)]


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
        run.record(Todo(text))
    return run.conversation.state(TodoList).text or "The list is empty."


async def carry_over(run: Run) -> str:
    text = run.conversation.state(TodoList).text
    return text and f"[swarm] Your plan, as you last wrote it:\n{text}"
