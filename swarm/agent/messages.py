"""The `send_message` tool. A message to an agent starts a background child, so it stays within the sender's tree."""

from dataclasses import replace

from swarm.agent import delegation
from swarm.agent.act import RunContext
from swarm.agent.run import Run
from swarm.core.errors import ToolError, suggest
from swarm.core.text import valid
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
            run.also(outbox.add, destination, "text", text.encode())
        return f"Queued for delivery to {to}."
    if to not in settings.agents:
        raise ToolError(f"you may not address {to[:100]!r}. {suggest(to, [*settings.agents, *settings.deliver])}")
    hops = delegation.hops(run)
    limit = min(settings.hops, run.lease.origin.details.get("most_hops", settings.hops))
    if hops >= limit:
        raise ToolError(f"not sent: this chain of messages has reached messages.hops ({limit}). Give your answer.")
    details = {"hops": hops + 1, "most_hops": limit}
    id = delegation.spawn(context, to, {"prompt": text}, "message", background=True, details=details)
    return delegation.promise(id)


async def outfit(run: Run) -> None:
    settings = run.agent.messages
    if not (settings.agents or settings.deliver):
        run.withhold("send_message", "the agent's `messages` names nobody")
    elif "send_message" in run.tools:
        names = delegation.roll(run, settings.agents) + "".join(f"\n- {name} (no answer)" for name in settings.deliver)
        run.tools["send_message"] = replace(
            send_message, description=f"{send_message.description}\n`to` may be:{names}"
        )
