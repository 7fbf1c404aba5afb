"""The `send_message` tool. A message to an agent starts a background child, so it stays within the sender's tree."""

from dataclasses import replace

from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.errors import ToolError, suggest
from swarm.core.text import valid
from swarm.features.delegation import delegate
from swarm.store import outbox
from swarm.tools.registry import tool


@tool(effect="idempotent")
async def send_message(context: RunContext, to: str, text: str) -> str:
    """Send a message. An agent sees nothing but `text`, and its answer comes back to you as a message."""
    run, settings = context.run, context.run.agent.messages
    if not (text := run.harness.mask(valid(text))).strip():
        raise ToolError("the message is empty.")
    if to in settings.deliver:
        for destination in outbox.destinations(settings.deliver[to]):
            run.on_commit(outbox.add, destination, "text", text.encode(), run.lease.id)
        return f"Queued for delivery to {to}."
    if to not in settings.agents:
        raise ToolError(f"you may not address {to[:100]!r}. {suggest(to, [*settings.agents, *settings.deliver])}")
    lineage = delegate.lineage_below(run)
    limit = min(settings.hops, lineage.most_hops or settings.hops)
    if lineage.hops >= limit:
        raise ToolError(f"not sent: this chain of messages has reached messages.hops ({limit}). Give your answer.")
    lineage = replace(lineage, hops=lineage.hops + 1, most_hops=limit)
    id = delegate.spawn(context, to, {"prompt": text}, "message", background=True, lineage=lineage)
    return delegate.background_notice(id)


def restrict(run: Run) -> None:
    settings = run.agent.messages
    if not (settings.agents or settings.deliver):
        run.withhold("send_message", "the agent's `messages` names nobody")
    elif "send_message" in run.tools:
        names = delegate.listing(run, settings.agents) + "".join(f"\n- {name} (no answer)" for name in settings.deliver)
        description = f"{send_message.description}\n`to` may be:{names}"
        run.tools["send_message"] = replace(send_message, description=description)
