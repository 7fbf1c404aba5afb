"""Operations on what waits for a person.

`id` is a request's id, or a run's if that run, or else the tree below it, has exactly one open request.
`approval` names the request beside a run's id, so that a repeated message cannot settle the next one.
"""

from dataclasses import asdict
from typing import Annotated

from pydantic import Field, StringConstraints

from swarm.core.text import Json, valid
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import grants, queries
from swarm.features.approvals.request import commands_for

Person = Annotated[str, Field(max_length=200)] | None
Reason = Annotated[str, Field(max_length=10_000)] | None
Answer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1_000_000)]


@op("list")
async def listing(context: OpContext, id: str | None = None) -> list[Json]:
    """The open requests: all, or those of a run and the runs below it."""
    return [asdict(request) for request in await context.store.read(queries.listing, id, context.scope)]


@op("obstacles")
async def obstacles(context: OpContext, id: str) -> list[str]:
    requests = await context.store.read(queries.listing, id)
    return [f"Waiting for {commands_for(each.kind, each.id)}:\n{each.text}" for each in requests]


@op("approve")
async def approve(
    context: OpContext,
    id: str,
    approval: str | None = None,
    by: Person = None,
    reason: Reason = None,
    grant: grants.Span = "once",
) -> Json:
    """`grant` lets the same call run unasked from now on: in the same `session`, or `always`."""
    return await _settle(context, id, approval, "approved", by, reason, grant)


@op("deny")
async def deny(
    context: OpContext, id: str, approval: str | None = None, by: Person = None, reason: Reason = None
) -> Json:
    return await _settle(context, id, approval, "denied", by, reason)


@op("answer")
async def answer(context: OpContext, id: str, text: Answer, approval: str | None = None, by: Person = None) -> Json:
    return await _settle(context, id, approval, "answered", by, text)


@op("grants")
async def list_grants(context: OpContext) -> list[Json]:
    return await context.store.read(grants.listing, context.scope)


@op("revoke")
async def revoke(context: OpContext, id: str) -> Json:
    return await context.store.write(grants.revoke, valid(id), context.scope)


async def _settle(
    context: OpContext,
    id: str,
    approval: str | None,
    outcome: queries.Decision,
    by: str | None,
    text: str | None,
    span: grants.Span = "once",
) -> Json:
    text = context.mask(valid(text)) if text else ""
    request = await context.store.write(queries.settle, id, approval, outcome, valid(by or ""), text, span)
    return asdict(request) | {"outcome": outcome, "by": by}
