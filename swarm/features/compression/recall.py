"""The `recall` tool: whatever was cut or compressed away is still in the journal."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from swarm.agent import retries
from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.entries import Call, Detached, Ordered, Reply, decode
from swarm.core.errors import ToolError
from swarm.core.text import excerpt
from swarm.store import journal
from swarm.store.base import Tx
from swarm.tools.registry import tool

_FOOTER = 150  # characters


async def _recall(context: RunContext, id: str | None = None, offset: Annotated[int, Field(ge=0)] = 0) -> str:
    """Page through a very long tool output by its call id. With no id, list the ids."""
    run = context.run
    if not id:
        calls = await run.store.read(_calls, run.lease.session_id)
        text = "\n".join(f"{call.id} {excerpt(call.name)} {excerpt(call.arguments)}" for call in reversed(calls))
    elif result := await run.store.read(journal.result_of, run.lease.session_id, id.strip()):
        text = result.whole or result.text
    else:
        raise ToolError(f"no call in this session has the id {id[:100]!r}. recall with no id lists them.")
    if offset and offset >= len(text):
        raise ToolError(f"offset {offset} is past the end: there are {len(text)} characters.")
    page = text[offset : offset + (size := _page_size(run))].encode()[:size].decode(errors="ignore")
    if (end := offset + len(page)) < len(text):
        return f"{page}\n[characters {offset} to {end} of {len(text)}; offset {end} goes on]"
    return page


recall = replace(tool(name="recall", effect="read_only")(_recall), pages_outputs=True)


def _page_size(run: Run) -> int:
    """Bytes that neither the limit on results nor the next compression will cut again."""
    window = retries.route_of(run, retries.model_of(run)).model.window
    return max(min(run.config.limits.tool_output_chars - _FOOTER, int(window * run.agent.compression.threshold)), 20)


async def _calls(tx: Tx, session: int) -> list[Call]:
    sql = "SELECT kind, body FROM journal WHERE session = ? AND kind IN ('Reply', 'Ordered', 'Detached') ORDER BY id"
    calls, fork = [], await journal.fork_of(tx, session)
    for entry in (*(fork.messages if fork else ()), *(decode(*row) for row in await tx.all(sql, session))):
        if isinstance(entry, Reply | Ordered):
            calls += entry.calls
        elif isinstance(entry, Detached):
            calls.append(Call(entry.child, "the answer of a background child", ""))
    return calls
