"""The one way that a task gets in, whatever its source."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from swarm.config.limits import Limits
from swarm.config.users import TopLevel as Users
from swarm.core.entries import Attached, Message, Untrusted
from swarm.core.errors import Conflict, NotFound, Refused, suggest
from swarm.core.files import File
from swarm.core.subjects import Subjects
from swarm.core.task import Origin, Task, make_task, new_id, parse_task
from swarm.core.text import Json, Masker
from swarm.core.threads import in_own_thread
from swarm.core.users import RESERVED_SESSIONS
from swarm.store import admission, endings, files, inbox, results, users
from swarm.store.base import Tx, concurrent
from swarm.store.outbox import Destination

if TYPE_CHECKING:  # a command that only stores a task does not load every section
    from swarm.config.root import Config

LARGE_BYTES = 1 << 20  # a task of more is read off the event loop


@dataclass(frozen=True, slots=True)
class Intake:
    """Its methods are store operations, so a source can admit a task in the commit that records its own progress."""

    agents: Sequence[str]
    mask: Masker
    subjects: Callable[[], Subjects]  # lazy: a command may lack the variables of `bus`, which few tasks need
    limits: Limits
    pinned: str | None = None  # the worker of a lone `swarm run`
    unsteerable: Collection[str] = ()  # agents whose runs never ask a model
    users: Users = field(default_factory=Users)

    @classmethod
    def of(cls, config: "Config", mask: Masker, pinned: str | None = None) -> Self:
        unsteerable = [name for name, agent in config.agents.items() if not agent.asks_a_model]
        return cls(list(config.agents), mask, lambda: config.bus.subjects, config.limits, pinned, unsteerable, config)

    @concurrent(admission.TRACK)
    async def admit(
        self,
        tx: Tx,
        agent: str | None,
        task: Task,
        origin: Origin,
        deliver: Sequence[Destination] = (),
        *,
        own_session: bool = False,
        bounded: bool = True,
    ) -> str:
        """Store a task, and give its id. Only swarm's own sources may name a reserved session."""
        agent, id = choose_agent(self.agents, agent), task.id or new_id()
        if not own_session:
            refuse_reserved(task.session or "")
        task = task.model_copy(update={"id": id, "prompt": self.mask(task.prompt)})
        at_terminal = self.users.owner if origin.source == "cli" else None
        origin = replace(origin, user=self.users.user_of(task.user or origin.user or at_terminal))
        if task.session and (names := self.users.names_of(origin.user))[1:]:
            await users.inherit_session(tx, agent, task.session, names)
        if task.reply_to:
            self.subjects().check_reply(task.reply_to)
            deliver = [*deliver, Destination("reply", task.reply_to)]
        queue_limit = self.limits.queued_tasks if bounded else None
        await admission.admit(tx, agent, task, origin, deliver, queue_limit, self.pinned)
        return id

    async def user_for(self, tx: Tx, deliver: Sequence[Destination]) -> str | None:
        """For work that names no user: the one whose private chats it goes to, or else the owner."""
        readers = set()
        for chat in (each for each in deliver if each.lane == "chat"):
            # On Telegram a private chat has its user's id.
            is_account = self.users.user_of(chat.address) != chat.address
            readers.add(self.users.user_of(chat.address if is_account else await users.reader_of(tx, chat)))
        return (readers.pop() if len(readers) == 1 else None) or self.users.owner

    @concurrent("control")
    async def steer(self, tx: Tx, run: str, task: Task) -> None:
        """Of the task, only the prompt and the attachments count."""
        row = await results.find(tx, run)
        if row["agent"] in self.unsteerable and not row["parent"]:
            raise Conflict(f"Run {run} asks no model, so none would see the message. Send it as a new task.")
        await endings.steer(tx, run, Message(self.mask(task.prompt), "steer"), self.limits.inbox_messages)
        await attach(tx, run, [each.file for each in task.attachments or ()])


async def attach(tx: Tx, run: str, attached: Sequence[File]) -> None:
    """Give files to a run that has not ended, after the message that they came with."""
    if attached:
        await inbox.post(tx, run, Untrusted("attachment"))
        await inbox.post(tx, run, Attached(await files.put_all(tx, run, attached)))


async def read_task(given: bytes | Json) -> Task:
    """A task from the wire or from its fields, without holding up the event loop for its attachments."""
    if isinstance(given, bytes):
        return await in_own_thread(parse_task, given) if len(given) > LARGE_BYTES else parse_task(given)
    return await in_own_thread(make_task, given) if given.get("attachments") else make_task(given)


def refuse_reserved(session: str) -> None:
    if session.startswith(RESERVED_SESSIONS):
        raise Refused(f"Sessions that start with {', '.join(RESERVED_SESSIONS)} are swarm's own. Choose another name.")


def choose_agent(agents: Sequence[str], name: str | None) -> str:
    """The agent that is named, or else `main` or the only one."""
    if name is None:
        if len(agents) > 1 and "main" not in agents:
            raise Refused(f"Say which agent, as none is called 'main': {', '.join(agents)}.")
        return "main" if "main" in agents else agents[0]
    if name not in agents:
        raise NotFound(f"There is no agent named {name[:200]!r}. {suggest(name, agents)}")
    return name
