"""Operations for `swarm pair` and `swarm chat`."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from swarm.config.bridges import Pairing
from swarm.core.errors import Damaged, NotFound
from swarm.core.task import make_task
from swarm.core.text import Json, valid
from swarm.core.timetable import local, parse_zone
from swarm.core.users import session_key
from swarm.daemon.intake import choose_agent, refuse_reserved
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.chat import pairings, posts, queries, slash
from swarm.features.chat.context import CommandContext
from swarm.features.chat.lookups import Lookup
from swarm.store import results, users
from swarm.store.base import Tx

Short = Annotated[str, Field(max_length=400)]
_RECALLED_RUNS = 5
_LONGEST_RECALLED = 10_000  # characters of a prompt that the up arrow brings back


@op("pair")
async def pair(context: OpContext, code: Short) -> Json:
    node = context.node
    limits = node.config.pairing if node else Pairing.model_validate(context.document.expanded("pairing"))
    if paired := await context.store.write(pairings.confirm, valid(code), limits):
        return paired
    raise NotFound("That code is wrong or has expired (pairing.expire). Once it has, a new message gets a new one.")


@op("met")
async def met(context: OpContext, bridge: Short, user: Short, chat: Short, id: Short) -> None:
    """For `swarm init`: this private message was the owner's code. The platform may send it to the daemon too."""
    await context.store.write(queries.mark, bridge, id)
    await context.store.write(users.note_reader, queries.destination(bridge, chat), f"{bridge}:{user}")


@op("unpair")
async def unpair(context: OpContext, user: Short) -> Json:
    return await context.store.write(pairings.revoke, valid(user))


@op("pairings")
async def listing(context: OpContext) -> list[Json]:
    return await context.store.read(pairings.listing)


@op("history")
async def history(context: OpContext, session: str, agent: str | None = None) -> Json:
    """A session's agent, its model if one was chosen, its last exchanges from the oldest on, and what was `typed`."""
    agent, key = _conversation(context, agent, session)
    await context.store.write(users.inherit_session, agent, session, context.users.names_of(context.users.owner))
    model = await context.store.read(queries.chosen_model, context.config, agent, key)
    return {"agent": agent, "model": model} | await context.store.read(_history, agent, key, context.users.owner)


@op("posts")
async def take_posts(context: OpContext, session: str, agent: str | None = None) -> list[Json]:
    """The reminders that no terminal has shown yet. The session's agent reads them with its next task."""
    agent, key = _conversation(context, agent, session)
    if not await context.store.read(posts.waits_for_terminal, agent):
        return []
    zone = parse_zone(context.config.timezone_of(agent, context.users.owner))
    taken = await context.store.write(posts.hand_to_terminal, agent, key)
    return [{"at": f"{local(post['at'], zone):%a %H:%M %Z}", "text": post["text"]} for post in taken]


@op("commands")
async def commands(context: OpContext) -> list[str]:
    """The names of swarm's own commands. `/NAME` cannot start a skill that has one of them."""
    return list(slash.TAKEN)


@op("command")
async def command(context: OpContext, text: str, session: str, by: Short, agent: str | None = None) -> Json:
    """Carry out a slash command. Gives its `reply`, the session's `model`, and the `task` that heads its queue.

    For a skill's name, or for what is no command after all, it gives the `prompt` to send.
    """
    text, (agent, key) = context.mask(valid(text)), _conversation(context, agent, session)
    found = await Lookup(context, agent, context.users.owner, is_owner=True).answer(text)
    if found.reply or found.prompt or not (parsed := slash.parse(text)):
        return {"reply": found.reply, "task": None, "prompt": None if found.reply else found.prompt or text}
    read_only = context.node.harness.toolbox.read_only if context.node else ()
    given = CommandContext(agent, key, valid(by), context.config, context.intake, read_only)
    return await context.store.write(_command, given, parsed)


def _conversation(context: OpContext, agent: str | None, session: str) -> tuple[str, str]:
    """The agent, and the session as the store knows it."""
    make_task({"prompt": "?", "session": session})  # says what is wrong with the name
    refuse_reserved(session)
    return choose_agent(context.agents, agent), session_key(session, context.users.owner)


async def _history(tx: Tx, agent: str, session: str, user: str | None) -> Json:
    async def prompt_of(run: str) -> str:
        return (await results.task_of(tx, run))[0].prompt

    latest = reversed(await queries.latest(tx, agent, session, _RECALLED_RUNS))
    runs = [{"prompt": await prompt_of(run["id"]), "status": run["status"], "output": run["output"]} for run in latest]
    typed = []
    for run in await queries.typed_lately(tx, agent, user):
        with suppress(Damaged):
            typed.append(await prompt_of(run))
    return {"runs": runs, "typed": [each for each in typed if len(each) <= _LONGEST_RECALLED]}


async def _command(tx: Tx, context: CommandContext, command: slash.Command) -> Json:
    runs = await queries.unfinished(tx, context.agent, context.session)
    context.shown.extend(await approvals.listing(tx, runs[0]["id"]) if runs else [])
    reply = await slash.execute(tx, context, command)
    runs = await queries.unfinished(tx, context.agent, context.session)
    task = (await results.task_of(tx, runs[0]["id"]))[0].model_dump(exclude_none=True) if runs else None
    model = await queries.chosen_model(tx, context.config, context.agent, context.session)
    return {"reply": reply, "task": task, "model": model}
