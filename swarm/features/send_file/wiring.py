"""The tool. A file is stored as it is when the tool is called, and leaves with the run's result."""

import posixpath
from dataclasses import replace

from swarm.agent.act import RunContext
from swarm.core.errors import ToolError
from swarm.core.files import File
from swarm.core.text import Masker
from swarm.core.threads import in_own_thread
from swarm.daemon.wiring import Wiring
from swarm.features.send_file import queries
from swarm.store import files
from swarm.tools import backends
from swarm.tools.confinement import Refusal
from swarm.tools.registry import tool

MOST_SENT = 50  # with one answer
_SLICE = 1 << 20


@tool(effect="idempotent", toolset="files")
async def send_file(context: RunContext, path: str) -> str:
    """Give the user a file from the workspace, with your answer. Only when they want the file itself."""
    run, most = context.run, context.run.config.limits.sent_file_bytes
    try:
        data = await backends.of(run).get_file(path, most + 1)
    except Refusal as refusal:
        raise ToolError(str(refusal)) from None
    if len(data) > most:
        raise ToolError(f"{path} is larger than limits.sent_file_bytes ({most:,}). Compress or split it.")
    if await in_own_thread(_has_secret, data, run.harness.mask):
        raise ToolError(f"{path} holds a secret of swarm's configuration, so it is not sent.")
    path = posixpath.normpath(path)
    if len(others := await run.store.read(queries.besides, run.lease.root, path)) >= MOST_SENT:
        raise ToolError(f"An answer takes {MOST_SENT} files at most. Put the rest in one archive.")
    file = await in_own_thread(File(path, data).stored)
    await run.store.write(files.put, run.lease.id, file.sha256, data, retry=True)
    for id in {run.lease.id, run.lease.root}:  # the user gets only the top-level run's answer
        run.on_commit(queries.add, id, path, file)
    name = queries.name_among(others, file)
    return f"{name} ({file.size:,} bytes) will go with the answer. Do not repeat its content or link to it."


def _has_secret(data: bytes, mask: Masker) -> bool:
    """In slices that overlap, as one search of a large file would hold up the other threads."""
    slices = (data[start : start + _SLICE + 16_384].decode(errors="replace") for start in range(0, len(data), _SLICE))
    return any(mask(text) != text for text in slices)


WIRING = Wiring(tools=lambda _: [replace(send_file, gives_way=True, permitted_as="read_file")])
