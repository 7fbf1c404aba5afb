"""What the model is told besides the conversation: the system prompt, and what travels with a task."""

import hashlib
from datetime import datetime

import orjson

from swarm.agent.run import Run
from swarm.core.entries import Begun, Setup

_ROLE = "You are an agent that works unattended. Use your tools to find facts and to act. When you are done, answer."


async def begin(run: Run, idle_seconds: float) -> None:
    """Open a run, or its resumption, in its session's journal."""
    setup = run.conversation.setup
    if setup is None or setup.basis != _basis(run) or idle_seconds > run.config.limits.session_idle_seconds:
        await rebuild_setup(run)
    lease = run.lease
    notes = [f"Date: {datetime.now().astimezone():%A %Y-%m-%d %H:%M %Z}."]
    if lease.origin.source == "message":
        notes.append(f"The agent {lease.origin.details['from_agent']} sent this. Your answer goes back to it.")
    elif lease.parent:
        notes.append(f"You are a child agent with {run.budget.iterations} iterations. Your answer goes to your parent.")
    if lease.resumes:
        notes.append(f"This task stopped early and is now resumed with {run.budget.iterations} iterations. Go on.")
    before = run.conversation.progress
    if before.begun and before.answer is None and before.ended and before.ended.status == "cancelled":
        notes.append("The request before this one was cancelled. Do not go on with it, unless this one asks you to.")
    briefed = [text for briefing in run.harness.briefings if (text := await briefing(run))]
    text = run.harness.mask("\n\n".join([f"[swarm] {' '.join(notes)}", *briefed]))
    run.record(Begun(lease.id, run.harness.mask(lease.task.prompt), text, lease.resumes))


async def rebuild_setup(run: Run) -> None:
    """Build the system prompt and tool list anew. If they come out the same, the provider's cache still holds."""
    parts = [run.agent.instructions.strip(), _ROLE, *[await section(run) for section in run.harness.sections]]
    system = run.harness.mask("\n\n".join(filter(None, parts)))
    setup = Setup(system, [tool.spec for tool in run.tools.values()], _basis(run))
    if setup != run.conversation.setup:
        run.record(setup)


def _basis(run: Run) -> str:
    source = (run.agent.instructions, run.lease.origin.user, [tool.spec for tool in run.tools.values()])
    return hashlib.sha256(orjson.dumps(source)).hexdigest()[:16]
