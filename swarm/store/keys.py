"""What `concurrent` operations lock. A key stands for rows that may not exist yet, which a lock on rows cannot.

A claim takes no tree's key: it locks the rows of the runs that it looks at. So whoever changes a run that may be
claimable does so in one statement, or locks its row first.
"""

from collections.abc import Iterable

from swarm.core.budget import Cap

TURNS = "turns"  # whose turn it is in the queue


def tree(agent: str, session: str) -> str:
    """Of a top-level run's session: its queue, and every tree in it, with their journals, inboxes and budgets."""
    return f"tree {agent} {session}"


def task(id: str) -> str:
    """Whether a run of this id exists."""
    return f"task {id}"


def caps(agent: str, caps: Iterable[Cap]) -> set[str]:
    """The room under those caps that span trees. Reserving takes these; settling only gives room back."""
    return {f"cap {agent} {user}" for cap in caps if cap.renews for user in cap.user or [""]}


def places(agent: str) -> str:
    """The room under an agent's `concurrent` and `per_user.concurrent`."""
    return f"places {agent}"


def address(lane: str, address: str) -> str:
    """Which worker sends to an address of the outbox."""
    return f"address {lane} {address}"


def sender(lane: str | None, worker: str) -> str:
    """What a worker has taken from a lane of the outbox."""
    return f"sender {lane} {worker}"
