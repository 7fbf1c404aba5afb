"""The one way that a task gets in, whatever its source."""

from collections.abc import Sequence

from swarm.core.errors import NotFound, Refused, suggest
from swarm.core.task import RESERVED_SESSIONS, Origin, Task, new_id
from swarm.daemon.desk import Desk
from swarm.store import admission
from swarm.store.outbox import Destination

_DEFAULT_QUEUE = 100_000


async def admit(
    desk: Desk,
    agent: str | None,
    task: Task,
    origin: Origin,
    deliver: Sequence[Destination] = (),
    *,
    own_session: bool = False,
) -> str:
    """Store a task, and give its id once it is on disk. Only swarm's own sources may name a reserved session."""
    agent = choose_agent(desk.agents, agent)
    id = task.id or new_id()
    if not own_session and (task.session or "").startswith(RESERVED_SESSIONS):
        raise Refused(f"Sessions that start with {', '.join(RESERVED_SESSIONS)} are swarm's own. Choose another name.")
    node = desk.node
    task = task.model_copy(update={"id": id, "prompt": desk.mask(task.prompt)})
    if task.reply_to:
        desk.subjects.check_reply(task.reply_to)
        deliver = [*deliver, Destination("reply", task.reply_to)]
    limit = node.config.limits.queued_tasks if node else desk.document.expanded("limits", "queued_tasks")
    pinned = node.supervisor.worker if node and not node.serving else None
    await desk.store.write(admission.admit, agent, task, origin, deliver, int(limit or _DEFAULT_QUEUE), pinned)
    return id


def choose_agent(agents: Sequence[str], name: str | None) -> str:
    """The agent that is named, or else `main` or the only one."""
    if name is None:
        if len(agents) > 1 and "main" not in agents:
            raise Refused(f"Say which agent, as none is called 'main': {', '.join(agents)}.")
        return "main" if "main" in agents else agents[0]
    if name not in agents:
        raise NotFound(f"There is no agent named {name[:200]!r}. {suggest(name, agents)}")
    return name
