"""What a run leaves behind when it moves to another host."""

import asyncio
from functools import partial

from swarm.agent.run import Run
from swarm.daemon.node import Node
from swarm.tools import spool

_TIDY_SECONDS = 60


async def start(node: Node) -> None:
    if node.store.shared:
        node.harness.outfitters.append(_mark_commands_elsewhere)
        if node.serving:
            node.services.start("spool", partial(_tidy, node))


async def _mark_commands_elsewhere(run: Run) -> None:
    """A command that another host started has its spool there, so nothing here can say that it has stopped."""
    for call in run.conversation.open_calls:
        folder = run.home.spool / run.lease.id / call.call.id
        if call.started and call.call.name == "shell" and not folder.exists():
            folder.mkdir(parents=True)
            (folder / "status").write_text("unreachable")


async def _tidy(node: Node) -> None:
    """Runs that began here may have ended anywhere."""
    while True:
        await spool.tidy(node.home, node.store)
        await asyncio.sleep(_TIDY_SECONDS)
