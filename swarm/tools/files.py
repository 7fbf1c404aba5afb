"""The file tools. They see the workspace and nothing else, whatever symbolic links it holds."""

import fnmatch
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from swarm.core.errors import ToolError
from swarm.core.task import new_id
from swarm.core.text import encoding_of, excerpt
from swarm.tools.context import Context
from swarm.tools.registry import tool

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_HITS = 200
Line = Annotated[int, Field(ge=1)]


@tool(effect="read_only", toolset="files")
def read_file(context: Context, path: str, start_line: Line = 1, end_line: Line | None = None) -> str:
    """Read a text file in the workspace, or a range of its lines."""
    with _reported(path):
        text, _ = _read(_inside(context, path))
    if start_line == 1 and end_line is None:
        return text or "(The file is empty.)"
    lines = text.splitlines(keepends=True)
    if not (chosen := lines[start_line - 1 : end_line]):
        raise ToolError(f"That range is empty: {path} has {len(lines)} lines.")
    return "".join(chosen)


@tool(toolset="files")
def write_file(context: Context, path: str, content: str) -> str:
    """Create or replace a file in the workspace."""
    with _reported(path):
        _write(_inside(context, path), content.encode())
    return f"Wrote {len(content)} characters to {path}."


@tool(toolset="files")
def edit_file(context: Context, path: str, old: str, new: str) -> str:
    """Replace the one place where `old` occurs in a file with `new`."""
    with _reported(path):
        file = _inside(context, path)
        text, encoding = _read(file)
        if "\r\n" in text and "\r" not in old + new:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if (count := text.count(old) if old else 0) != 1:
            raise ToolError(f"`old` occurs {count} times in {path}; it must occur once. Read the file and quote more.")
        _write(file, text.replace(old, new).encode(encoding))
    return f"Edited {path}."


@tool(effect="read_only", toolset="files")
def list_files(context: Context, path: str = ".") -> str:
    """List a folder in the workspace."""
    with _reported(path):
        names = sorted(each.name + "/" * each.is_dir() for each in _inside(context, path).iterdir())
    return "\n".join(names) or "(The folder is empty.)"


@tool(effect="read_only", toolset="files")
def search_files(context: Context, text: str, path: str = ".", glob: str = "*") -> str:
    """Find the lines that contain `text`, in any letter case, in the workspace's files."""
    with _reported(path):
        hits = list(islice(_search(context, _inside(context, path), text.casefold(), glob), MAX_HITS + 1))
    if len(hits) > MAX_HITS:
        hits[-1] = f"[More than {MAX_HITS} lines match. Narrow the search.]"
    return "\n".join(hits) or "Nothing matches."


def _search(context: Context, top: Path, text: str, glob: str) -> Iterator[str]:
    root = context.workspace.resolve()
    for file in [top] if top.is_file() else sorted(top.rglob("*")):
        if fnmatch.fnmatch(file.name, glob):
            try:
                content, _ = _read(_inside(context, str(file)))
            except (ToolError, OSError):
                continue
            for number, line in enumerate(content.splitlines(), 1):
                if text in line.casefold():
                    yield f"{file.relative_to(root)}:{number}: {excerpt(line, 300)}"


def _inside(context: Context, path: str) -> Path:
    root = context.workspace.resolve()
    resolved = Path(os.path.realpath(root / path))
    if not resolved.is_relative_to(root):
        raise ToolError(f"{path} is outside the workspace. Use a path relative to it, such as notes.txt.")
    home = context.run.home.path.resolve()
    if resolved.is_relative_to(home) and not resolved.is_relative_to(home / "workspaces"):
        raise ToolError(f"{path} is part of swarm's own state, which the file tools may not touch.")
    return resolved


def _read(file: Path) -> tuple[str, str]:
    if file.exists() and not file.is_file():
        raise ToolError(f"{file.name} is not a plain file. list_files lists a folder.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{file.name} is larger than {MAX_FILE_BYTES:,} bytes.")
    data = file.read_bytes()
    text = data.decode(encoding := encoding_of(data), errors="replace")
    if "\0" in text[:8192]:
        raise ToolError(f"{file.name} is not a text file.")
    return text, encoding


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{new_id()}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if file.exists():
            draft.chmod(file.stat().st_mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _reported(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"There is no {path} in the workspace. list_files shows what is there.") from None
    except (OSError, ValueError) as error:
        raise ToolError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None


TOOLS = (read_file, write_file, edit_file, list_files, search_files)
