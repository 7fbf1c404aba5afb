"""Checkpoints, so that claiming a run of a months-old session does not fold its whole journal.

One holds the conversation as it stood before a run's `Begun`. It is only ever a shortcut: the journal gives the same.
"""

import time
from typing import NamedTuple

from swarm.agent.run import Run
from swarm.core.conversation import Conversation
from swarm.store import journal
from swarm.store.base import Tx

ENTRIES_BETWEEN = 500


class Loaded(NamedTuple):
    conversation: Conversation
    entries: int = 0  # folded on top of the checkpoint
    idle_seconds: float = 0.0


async def load(tx: Tx, session: int) -> Loaded:
    saved, lines = await journal.since_checkpoint(tx, session)
    conversation = Conversation.restored(saved) if saved else Conversation()
    for line in lines:
        conversation.apply(line.entry)
    return Loaded(conversation, len(lines), time.time() - lines[-1].at if lines else 0.0)


def save_if_due(run: Run, loaded: Loaded) -> None:
    """Called just after `Begun`. A resumption draws on its earlier attempt's state, so it makes none."""
    if loaded.entries > ENTRIES_BETWEEN and not run.lease.resumes:
        run.also(journal.checkpoint, run.lease.session_id, run.conversation.saved())
