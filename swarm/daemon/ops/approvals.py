"""Operations on what waits for a person.

`id` is a request's id, or a run's if that run, or else the tree below it, has exactly one open request.
`approval` names the request beside a run's id, so that a repeated message cannot settle the next one.
"""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from swarm.core.text import valid
from swarm.daemon.desk import Desk
from swarm.daemon.ops import op
from swarm.store import approvals

Json = dict[str, Any]
Person = Annotated[str, Field(max_length=200)] | None
Reason = Annotated[str, Field(max_length=10_000)] | None
Answer = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1_000_000)]


@op("list")
async def listing(desk: Desk, id: str | None = None) -> list[Json]:
    """The open requests: all, or those of a run and the runs below it."""
    return [asdict(request) for request in await desk.store.read(approvals.listing, id)]


@op("approve")
async def approve(desk: Desk, id: str, approval: str | None = None, by: Person = None, reason: Reason = None) -> Json:
    return await _settle(desk, id, approval, "approved", by, reason)


@op("deny")
async def deny(desk: Desk, id: str, approval: str | None = None, by: Person = None, reason: Reason = None) -> Json:
    return await _settle(desk, id, approval, "denied", by, reason)


@op("answer")
async def answer(desk: Desk, id: str, text: Answer, approval: str | None = None, by: Person = None) -> Json:
    return await _settle(desk, id, approval, "answered", by, text)


async def _settle(
    desk: Desk, id: str, approval: str | None, outcome: approvals.Outcome, by: str | None, words: str | None
) -> Json:
    words = desk.mask(valid(words)) if words else ""
    request = await desk.store.write(approvals.settle, id, approval, outcome, valid(by or ""), words)
    return asdict(request) | {"outcome": outcome}
