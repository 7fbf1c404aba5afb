"""Checkpoints, so that claiming a run of a months-old session does not fold its whole journal.

One holds the conversation as it stood before a run's `Begun`. For a new run, the whole journal gives the same.
"""

import time
from typing import NamedTuple

from swarm.agent.run import Run
from swarm.core.conversation import Conversation
from swarm.core.errors import Damaged
from swarm.store import journal
from swarm.store.base import Store, Tx
from swarm.store.leases import Lease

ENTRIES_BETWEEN = 500


class Loaded(NamedTuple):
    conversation: Conversation
    entries: int = 0  # folded on top of the checkpoint
    idle_seconds: float = 0.0


async def load(store: Store, lease: Lease) -> Loaded:
    """A resumed run needs what its earlier attempts did, which no checkpoint holds."""
    if lease.new_session:
        return Loaded(Conversation())
    return await store.read(fold, lease.session_id, whole=lease.resumes > 0)


async def fold(tx: Tx, session: int, whole: bool = False) -> Loaded:
    saved, lines = (None, await journal.lines(tx, session)) if whole else await journal.since_checkpoint(tx, session)
    try:
        conversation = Conversation.restored(saved) if saved else Conversation()
    except (Damaged, ValueError, TypeError):  # the journal has all that it held
        return await fold(tx, session, whole=True)
    for line in lines:
        conversation.apply(line.entry)
    return Loaded(conversation, len(lines), time.time() - lines[-1].at if lines else 0.0)


def save_if_due(run: Run, loaded: Loaded) -> None:
    """Called just after `Begun`."""
    if loaded.entries > ENTRIES_BETWEEN:
        run.on_commit(journal.checkpoint, run.lease.session_id, run.conversation.saved())
