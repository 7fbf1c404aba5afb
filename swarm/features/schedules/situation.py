"""What a run is told about schedules: that one started it, and who gets its answer."""

import time

from swarm.agent.run import Run
from swarm.core.timetable import iso
from swarm.features.schedules import queries
from swarm.store import outbox

_ON_TIME_SECONDS = 60


async def why_it_runs(run: Run) -> str:
    kind, _, name = run.lease.origin.source.partition(":")
    if kind not in ("schedule", "heartbeat"):
        return ""
    listeners = await run.store.read(outbox.listeners, run.lease.id)
    is_read = any(each.lane in ("chat", "terminal") for each in listeners)
    goes = "is sent to the user as it is" if is_read else "is passed on to a program" if listeners else "is only stored"
    bridges = (run.config.bridges.get(each.address.partition(":")[0]) for each in listeners if each.lane == "chat")
    if platforms := sorted({bridge.platform.title() for bridge in bridges if bridge}):
        goes += f", on {' and '.join(platforms)}, where Markdown shows but tables show poorly"
    if kind == "heartbeat":  # its prompt says how to stay silent
        return f"Nobody has written to you. Your reply {goes}."
    if name.startswith("job:"):
        cause = "The request below is a reminder or job that you set earlier. It is due now, so do not set it again"
    else:
        cause = f"The request below comes from the schedule {name}, and nobody is there to answer questions"
    silence = " Only if a check finds nothing to tell, reply with the single word NO_REPLY." if listeners else ""
    slot = await run.store.read(queries.slot_of, run.lease.id)
    if slot and time.time() + run.store.lead - slot > _ON_TIME_SECONDS:
        cause += f". It runs late: its time was {iso(slot, run.zone)}"
    return f"{cause}. Your reply {goes}.{silence}"


async def no_daemon(run: Run) -> str:
    """For a worker that lasts only as long as its command."""
    return "Reminders fire only once the user has started `swarm serve`." if "schedule" in run.tools else ""
