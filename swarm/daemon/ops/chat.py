"""Operations for `swarm pair` and `swarm chat`."""

from typing import Annotated, Any

from pydantic import Field

from swarm.bridges import commands
from swarm.config.bridges import Pairing
from swarm.core.errors import NotFound, Refused
from swarm.core.task import RESERVED_SESSIONS, make_task
from swarm.core.text import valid
from swarm.daemon.desk import Desk
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.store import approvals, chats, pairings, results
from swarm.store.base import Tx

Json = dict[str, Any]
Short = Annotated[str, Field(max_length=400)]
_RECALLED_RUNS = 5


@op("pair")
async def pair(desk: Desk, code: Short) -> Json:
    limits = desk.node.config.pairing if desk.node else Pairing.model_validate(desk.document.expanded("pairing"))
    if paired := await desk.store.write(pairings.confirm, valid(code), limits):
        return paired
    raise NotFound("That code is wrong or has expired (pairing.expire). Once it has, a new message gets a new one.")


@op("unpair")
async def unpair(desk: Desk, user: Short) -> Json:
    return await desk.store.write(pairings.revoke, valid(user))


@op("pairings")
async def listing(desk: Desk) -> list[Json]:
    return await desk.store.read(pairings.listing)


@op("history")
async def history(desk: Desk, session: str, agent: str | None = None) -> Json:
    """A session's agent, and its last exchanges from the oldest on."""
    agent = _agent(desk, agent, session)
    return {"agent": agent, "runs": await desk.store.read(_history, agent, session)}


@op("command")
async def command(desk: Desk, text: str, session: str, by: Short, agent: str | None = None) -> Json:
    """Carry out a slash command. Gives its reply, and the task that is then at the head of the session's line."""
    text = desk.node.harness.mask(valid(text)) if desk.node else valid(text)
    if not (parsed := commands.parse(text)):
        raise Refused(f"{text[:50]!r} is not a command. /help lists them.")
    return await desk.store.write(_command, _agent(desk, agent, session), session, valid(by), parsed)


def _agent(desk: Desk, agent: str | None, session: str) -> str:
    make_task({"prompt": "?", "session": session})  # says what is wrong with the name
    if session.startswith(RESERVED_SESSIONS):
        raise Refused(f"Sessions that start with {', '.join(RESERVED_SESSIONS)} are swarm's own. Choose another name.")
    return choose_agent(desk.agents, agent)


async def _history(tx: Tx, agent: str, session: str) -> list[Json]:
    return [
        {"prompt": (await results.task_of(tx, run["id"]))[0].prompt, "status": run["status"], "output": run["output"]}
        for run in reversed(await chats.latest(tx, agent, session, _RECALLED_RUNS))
    ]


async def _command(tx: Tx, agent: str, session: str, by: str, command: commands.Command) -> Json:
    line = await chats.unfinished(tx, agent, session)
    shown = await approvals.listing(tx, line[0]["id"]) if line else []
    reply = await commands.obey(tx, commands.Seat(agent, session, by, shown=shown), command)
    line = await chats.unfinished(tx, agent, session)
    task = (await results.task_of(tx, line[0]["id"]))[0].model_dump(exclude_none=True) if line else None
    return {"reply": reply, "task": task}
