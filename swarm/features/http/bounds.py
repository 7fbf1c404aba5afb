"""Holds a token to its user and its agents. Every operation that a request asks for passes through here."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from swarm.config.web import Token
from swarm.core.errors import NotFound, Refused
from swarm.core.subjects import matches
from swarm.core.text import Json
from swarm.daemon import ops
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.http import ids
from swarm.features.http.access import Caller, Rejected
from swarm.store import results
from swarm.store.scope import Scope

Rule = Callable[[OpContext, Token, Json], Awaitable[Json]]
"""Gives the fields with which an operation stays within bounds, or refuses it."""

_LONGEST_NAME = 200  # of whoever settles a request


async def perform(context: OpContext, caller: Caller | None, name: str, fields: Json) -> AsyncGenerator[Any, None]:
    """`caller` is `None` on the routes that need no token."""
    if caller and caller.name and name in _SIGNED:
        fields = fields | {"by": _signed(fields.get("by"), caller.name)}
    if caller and (token := caller.token).is_bound:
        if name not in RULES:
            raise Rejected(403, "forbidden", f"{caller.title} is bound to a user or to agents, and this concerns all.")
        scope = Scope(agents=tuple(token.agents) if token.agents else None)
        context = context.within(scope.of_user(context.users.names_of(token.user)) if token.user else scope)
        fields = await RULES[name](context, token, fields)
    async with aclosing(ops.perform(context, name, fields)) as answers:
        async for each in answers:
            yield each


def _signed(person: object, token: str) -> str:
    """The person is the caller's claim. The token's name, which comes last, is not."""
    if not isinstance(person, str | None):
        raise Refused("`by` is a name, as text.")
    signature = f" (token {token})"
    return person[: _LONGEST_NAME - len(signature)] + signature if person else f"token {token}"


def _runs_in(*names: str) -> Rule:
    """For an operation whose fields of these names are ids of runs."""

    async def rule(context: OpContext, token: Token, fields: Json) -> Json:
        given = {name: fields[name] for name in names if fields.get(name) is not None}
        return fields | {name: await _own_run(context, str(id)) for name, id in given.items()}

    return rule


async def _own_run(context: OpContext, id: str) -> str:
    if (found := await context.store.read(ids.find, context.scope, id)) is None:
        raise results.no_run(id)
    return found


async def _request(context: OpContext, token: Token, fields: Json) -> Json:
    """`id` is a request's or a run's, and `approval` a request's."""
    read, fields = context.store.read, dict(fields)
    for name in (name for name in ("id", "approval") if fields.get(name) is not None):
        id = str(fields[name])
        if run := await read(approvals.run_of, id):
            found = id if await read(context.scope.holds, run) else None
        else:
            found = await read(ids.find, context.scope, id) if name == "id" else None
        if found is None:
            raise NotFound(f"There is no request {id[:200]!r}. `swarm approvals` lists the open ones.")
        fields[name] = found
    return fields


async def _task(context: OpContext, token: Token, fields: Json) -> Json:
    if not isinstance(task := fields.get("task"), dict) or not isinstance(fields.get("agent"), str | None):
        raise Refused("A task is a JSON object, and its agent a name.")
    agent = choose_agent(context.agents, fields.get("agent"))
    if token.user is not None:
        if task.get("user") not in (None, *(context.scope.users or ())):
            raise Rejected(403, "forbidden", f"This token works for the user {token.user!r} alone. Leave `user` out.")
        task = task | {"user": token.user}
    # Other users and other agents' triggers listen on the bus too.
    if (to := task.get("reply_to")) is not None and not any(matches(each, str(to)) for each in token.reply_to):
        allowed = ", ".join(token.reply_to) or "none"
        raise Rejected(403, "forbidden", f"This token may not name that reply_to. Its `reply_to` allows: {allowed}.")
    return fields | {"agent": agent, "task": task}


async def _task_for_a_run(context: OpContext, token: Token, fields: Json) -> Json:
    return await _runs_in("id")(context, token, await _task(context, token, fields))


async def _fork(context: OpContext, token: Token, fields: Json) -> Json:
    if isinstance(id := fields.get("new_id"), str):
        fields = fields | {"new_id": await context.store.read(ids.for_task, context.scope, id)}
    return await _runs_in("id")(context, token, fields)


_DECISIONS = ("approvals.approve", "approvals.deny", "approvals.answer")
_SIGNED = (*_DECISIONS, "completions.begin", "a2a.add")
_ON_A_RUN = (
    "show",
    "wait",
    "cancel",
    "steer",
    "resume",
    "waits.signal",
    "web.follow",
    "web.watch",
    "web.state",
    "files.read",
)

# A bound token is refused any operation that is not here. One that lists runs must also keep to `context.scope`.
RULES: dict[str, Rule] = {
    **dict.fromkeys(_ON_A_RUN, _runs_in("id")),
    **dict.fromkeys(_DECISIONS, _request),
    "web.submit": _task,
    "web.agents": _runs_in(),
    "completions.begin": _task,
    "completions.plain": _task,
    "completions.end": _runs_in("id"),
    "a2a.start": _task,
    "a2a.add": _task_for_a_run,
    "a2a.task": _runs_in("id"),
    "a2a.list": _runs_in(),
    "forks.fork": _fork,
    "runs": _runs_in("before"),
    "queue.show": _runs_in(),
    "approvals.list": _runs_in("id"),
    "approvals.grants": _runs_in(),
    "approvals.revoke": _runs_in(),
    "observe.trace": _runs_in("id"),
    "observe.metrics": _runs_in(),
    "dashboard.pulse": _runs_in(),
    "dashboard.live": _runs_in(),
    "dashboard.tasks": _runs_in(),
    "dashboard.run": _runs_in("id"),
    "dashboard.span": _runs_in("run"),
    "dashboard.replay": _runs_in("run"),
    "dashboard.conversations": _runs_in(),
    "dashboard.conversation": _runs_in("id"),
    "dashboard.requests": _runs_in("id"),
    "dashboard.markdown": _runs_in(),
}
