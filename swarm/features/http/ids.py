"""Ids as a bound token sees them. All users share one space of ids, and two of them may choose the same.

A task whose id belongs to a run outside the scope gets a substitute, to which that id leads from then on.
"""

import hashlib

from swarm.store import results
from swarm.store.base import Tx
from swarm.store.scope import Scope


async def find(tx: Tx, scope: Scope, id: str) -> str | None:
    """The run that an id stands for within a scope."""
    for candidate in (_substitute(scope, id), id):
        if await scope.holds(tx, candidate):
            return candidate
    return None


async def for_task(tx: Tx, scope: Scope, id: str) -> str:
    return await find(tx, scope, id) or (_substitute(scope, id) if await results.exists(tx, id) else id)


def _substitute(scope: Scope, id: str) -> str:
    """It does not depend on the token, so it outlasts a rotation."""
    owner = scope.users[0] if scope.users else sorted(scope.agents or ())
    return f"{id[:100]}-{hashlib.sha256(ascii((owner, id)).encode()).hexdigest()[:20]}"
