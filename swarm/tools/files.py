"""The file tools, as the model sees them. `workspace` does the work, on the agent's back end."""

from typing import Annotated, Any

from pydantic import Field

from swarm.core.entries import Note
from swarm.core.errors import ToolError
from swarm.tools import backends
from swarm.tools.context import Context
from swarm.tools.registry import tool

Line = Annotated[int, Field(ge=1)]
_SEEN = "file:"  # a note's topic is this and a path; its data are a run and the version that the run last saw


@tool(effect="read_only", toolset="files")
async def read_file(context: Context, path: str, start_line: Line = 1, end_line: Line | None = None) -> str:
    """Read a text file in the workspace, or a range of its lines."""
    return await _perform(context, "read", path, start_line, end_line)


@tool(toolset="files")
async def write_file(context: Context, path: str, content: str) -> str:
    """Create or replace a file in the workspace."""
    return await _perform(context, "write", path, content, seen=_seen(context))


@tool(toolset="files")
async def edit_file(context: Context, path: str, old: str, new: str) -> str:
    """Replace the one place where `old` occurs in a file with `new`."""
    return await _perform(context, "edit", path, old, new, seen=_seen(context))


@tool(effect="read_only", toolset="files")
async def list_files(context: Context, path: str = ".") -> str:
    """List a folder in the workspace."""
    return await _perform(context, "list", path)


@tool(effect="read_only", toolset="files")
async def search_files(context: Context, text: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that contain `text`, in any letter case, in the workspace's files."""
    return await _perform(context, "search", path, text, glob)


def _seen(context: Context) -> dict[str, str]:
    # The session's notes, because `context.notes` start afresh when a run is resumed.
    notes = context.run.conversation.notes.items()
    return {
        topic[len(_SEEN) :]: data[1] for topic, data in notes if topic.startswith(_SEEN) and data[0] == context.run_id
    }


async def _perform(context: Context, operation: str, *arguments: Any, seen: dict[str, str] | None = None) -> str:
    answer = await backends.of(context.run).on_files(operation, arguments, seen or {})
    for path, version in answer["saw"].items():
        note = Note(_SEEN + path, [context.run_id, version])
        if context.notes.get(note.topic) != note.data:
            context.run.record(note)
    if answer["failed"]:
        raise ToolError(answer["text"])
    return answer["text"]


TOOLS = (read_file, write_file, edit_file, list_files, search_files)
