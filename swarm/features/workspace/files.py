"""The file tools, as the model sees them. `workspace` does the work, on the agent's back end."""

import json
import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from swarm.agent.act import RunContext
from swarm.agent.files import wanted_by
from swarm.core.conversation import Conversation, Fold
from swarm.core.entries import LEGACY_NOTES, Entry, FeatureEntry, entry
from swarm.core.errors import SwarmError, ToolError
from swarm.core.files import File
from swarm.tools import backends, reading
from swarm.tools.confinement import Refusal
from swarm.tools.context import Caller, Context
from swarm.tools.reading import Choice, Lines
from swarm.tools.registry import Output, tool
from swarm.tools.workspace import NOT_TEXT

# Models count from 0, and write 0 or -1 for "to the end".
FirstLine = Annotated[int, Field(ge=1), BeforeValidator(lambda line: 1 if line in (0, "0") else line)]
LastLine = Annotated[
    Annotated[int, Field(ge=1)] | None, BeforeValidator(lambda line: None if line in (0, -1, "0", "-1") else line)
]
_GUIDANCE = (
    "Files: the user's files are in your workspace, and you may read and change them. Paths are relative to it. "
    "Never guess what a file holds: read it first."
)
OVERVIEW = "Files here:"
_NAMES_SHOWN = 20
_LONGEST_NAME = 80


@entry("FileSeen")
class FileSeen(FeatureEntry):
    """The version of a file that a run last saw. It may overwrite no other."""

    run: str
    path: str
    version: str


LEGACY_NOTES["file"] = lambda path, data: FileSeen(data[0], path, data[1])


class SeenFiles(Fold, entries=[FileSeen]):
    def __init__(self, conversation: Conversation) -> None:
        super().__init__(conversation)
        self.by_run: dict[str, dict[str, str]] = {}  # an earlier run may be resumed

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, FileSeen):
            self.by_run.setdefault(entry.run, {})[entry.path] = entry.version


@tool(effect="read_only", toolset="files")
async def read_file(
    context: RunContext,
    path: str,
    start_line: FirstLine = 1,
    end_line: LastLine = None,
    line_numbers: bool = False,
    encoding: str = "utf-8",
    pages: Choice = "",
    sheet: Choice = "",
    as_images: bool = False,
) -> Output:
    """Read a text file or a range of its lines, a PDF, DOCX or XLSX, or an image.

    Args:
        pages: Of a PDF or TIFF, such as 2-5
    """
    try:
        return Output(await _perform(context, "read", path, start_line, end_line, line_numbers, encoding or "utf-8"))
    except ToolError as error:
        if str(error) != path + NOT_TEXT:
            raise
    run = context.run
    try:
        file = File(path, await backends.of(run).get_file(path, run.agent.files.max_bytes))
    except Refusal as refusal:
        raise ToolError(str(refusal)) from None
    is_step = bool(run.conversation.turn[context.call_id].step)  # of a plan or graph, which cannot call again
    lines = Lines(start_line, end_line, line_numbers, in_parts=not is_step)
    if output := await reading.read(file, wanted_by(run, pages, sheet, as_images), lines):
        return output
    raise ToolError(f"{path}{NOT_TEXT} Nor is it an image, PDF, DOCX or XLSX.")


@tool(toolset="files")
async def write_file(context: Context, path: str, content: str) -> str:
    """Create a new file. An existing file loses all that it held: to add to one, use edit_file."""
    return await _perform(context, "write", path, content, seen=_seen(context))


@tool(toolset="files")
async def edit_file(context: Context, path: str, old: str, new: str, replace_all: bool = False) -> str:
    """Change a file: the exact text `old` becomes `new`. With an empty `old`, `new` is added at the end."""
    return await _perform(context, "edit", path, old, new, replace_all, seen=_seen(context))


@tool(effect="read_only", toolset="files")
async def list_files(context: Context, path: str = ".") -> str:
    """List the files in a folder."""
    return await _perform(context, "list", path)


@tool(effect="read_only", toolset="files")
async def search_files(
    context: Context, text: str = "", path: str = ".", glob: str = "*", regex: bool | None = None, ignored: bool = False
) -> str:
    """Find which files and lines contain `text`, in any letter case. Without `text`, find files by name.

    Args:
        glob: Which files, such as *.{js,ts} or src/**/test_*.py
        regex: `text` is a regular expression.
        ignored: Also search what .gitignore leaves out.
    """
    return await _perform(context, "search", path, text, glob, regex, ignored)


async def overview(run: Caller) -> str:
    """What the workspace holds, so that the model need not guess at names. Empty if that cannot be told."""
    try:
        answer = await backends.of(run).on_files("overview", (".", _NAMES_SHOWN + 1), {})
    except (SwarmError, OSError):
        return ""
    if answer["failed"]:
        return ""
    names = json.loads(answer["text"])
    shown = ", ".join(map(_quoted, names[:_NAMES_SHOWN])) or "none yet"
    return f"{OVERVIEW} {shown}{', and more' if len(names) > _NAMES_SHOWN else ''}"


def _quoted(name: str) -> str:
    """Whoever can name a file must not be able to write a line of the prompt."""
    if re.fullmatch(r"[\w./-]+", name := name[:_LONGEST_NAME]):
        return name
    return json.dumps(name, ensure_ascii=False).replace("<", "\\u003c")


def _seen(context: Context) -> dict[str, str]:
    return context.run.conversation.state(SeenFiles).by_run.get(context.run_id, {})


async def _perform(context: Context, operation: str, *arguments: Any, seen: dict[str, str] | None = None) -> str:
    answer = await backends.of(context.run).on_files(operation, arguments, dict(seen or {}))
    for path, version in answer["saw"].items():
        if _seen(context).get(path) != version:
            context.run.record(FileSeen(context.run_id, path, version))
    if answer["failed"]:
        raise ToolError(answer["text"])
    return answer["text"]


_READ = replace(read_file.hiding("encoding", "as_images"), only_looks=True)  # a file that needs one says so
_LIST = replace(list_files, only_looks=True)
TOOLS = [replace(each, guidance=_GUIDANCE) for each in (_READ, write_file, edit_file, _LIST, search_files)]
