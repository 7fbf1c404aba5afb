"""Operations for `swarm pair` and `swarm chat`."""

from typing import Annotated

from pydantic import Field

from swarm.config.bridges import Pairing
from swarm.core.errors import NotFound, Refused
from swarm.core.task import make_task
from swarm.core.text import Json, valid
from swarm.daemon.intake import choose_agent, refuse_reserved
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.chat import pairings, queries, slash
from swarm.store import results
from swarm.store.base import Tx

Short = Annotated[str, Field(max_length=400)]
_RECALLED_RUNS = 5


@op("pair")
async def pair(context: OpContext, code: Short) -> Json:
    node = context.node
    limits = node.config.pairing if node else Pairing.model_validate(context.document.expanded("pairing"))
    if paired := await context.store.write(pairings.confirm, valid(code), limits):
        return paired
    raise NotFound("That code is wrong or has expired (pairing.expire). Once it has, a new message gets a new one.")


@op("unpair")
async def unpair(context: OpContext, user: Short) -> Json:
    return await context.store.write(pairings.revoke, valid(user))


@op("pairings")
async def listing(context: OpContext) -> list[Json]:
    return await context.store.read(pairings.listing)


@op("history")
async def history(context: OpContext, session: str, agent: str | None = None) -> Json:
    """A session's agent, and its last exchanges from the oldest on."""
    agent = _agent(context, agent, session)
    return {"agent": agent, "runs": await context.store.read(_history, agent, session)}


@op("command")
async def command(context: OpContext, text: str, session: str, by: Short, agent: str | None = None) -> Json:
    """Carry out a slash command. Gives its reply, and the task that is then at the head of the session's queue."""
    text = context.node.harness.mask(valid(text)) if context.node else valid(text)
    if not (parsed := slash.parse(text)):
        raise Refused(f"{text[:50]!r} is not a command. /help lists them.")
    return await context.store.write(_command, _agent(context, agent, session), session, valid(by), parsed)


def _agent(context: OpContext, agent: str | None, session: str) -> str:
    make_task({"prompt": "?", "session": session})  # says what is wrong with the name
    refuse_reserved(session)
    return choose_agent(context.agents, agent)


async def _history(tx: Tx, agent: str, session: str) -> list[Json]:
    return [
        {"prompt": (await results.task_of(tx, run["id"]))[0].prompt, "status": run["status"], "output": run["output"]}
        for run in reversed(await queries.latest(tx, agent, session, _RECALLED_RUNS))
    ]


async def _command(tx: Tx, agent: str, session: str, by: str, command: slash.Command) -> Json:
    runs = await queries.unfinished(tx, agent, session)
    shown = await approvals.listing(tx, runs[0]["id"]) if runs else []
    reply = await slash.execute(tx, slash.CommandContext(agent, session, by, shown=shown), command)
    runs = await queries.unfinished(tx, agent, session)
    task = (await results.task_of(tx, runs[0]["id"]))[0].model_dump(exclude_none=True) if runs else None
    return {"reply": reply, "task": task}
