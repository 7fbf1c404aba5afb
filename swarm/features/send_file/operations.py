"""Fetching a file that a run has sent."""

import base64
from typing import Annotated

from pydantic import Field

from swarm.core.errors import NotFound, suggest
from swarm.core.task import Count
from swarm.core.text import Json
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.send_file import queries
from swarm.store import files

_PAGE = 1 << 20


@op("read")
async def read(
    context: OpContext, id: str, name: str, offset: Annotated[int, Field(ge=0, le=10**15)] = 0, length: Count = _PAGE
) -> Json:
    """A file as the result lists it, with a page of its bytes as base64 in `data`."""
    listed = {file["name"]: file for file in await context.store.read(queries.sent, id)}
    if name not in listed:
        raise NotFound(f"Run {id} has sent no file named {name[:200]!r}. {suggest(name, listed)}")
    data = await context.store.read(files.read, listed[name]["sha256"], offset, min(length, _PAGE))
    return listed[name] | {"id": id, "offset": offset, "data": base64.b64encode(data).decode()}
