"""What only the dashboard asks for."""

import time
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat, StringConstraints

from swarm.core.errors import NotFound
from swarm.core.task import Budget, Count, Status
from swarm.core.text import Json, valid
from swarm.core.threads import in_own_thread
from swarm.daemon import logs
from swarm.daemon.ops import areas, op
from swarm.daemon.ops.context import OpContext
from swarm.features.approvals import queries as approvals
from swarm.features.http.dashboard import conversations, finding, queries
from swarm.features.memory import search
from swarm.features.memory.words import MAX_QUERY_CHARS
from swarm.features.observe import trace
from swarm.store import journal, overview

_PAGE = 25
_RUNS_OF_A_TREE = 20
_LATEST_TASKS = 5000
_TITLE_CHARS = 200
_MESSAGE_CHARS = 10_000

Limit = Annotated[int, Field(ge=1, le=1000)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_QUERY_CHARS), AfterValidator(valid)]
Name = Words | None


@op("pulse")
async def pulse(context: OpContext) -> Json:
    """What every page shows."""
    node = context.daemon
    troubles = [f"{name} failed: {why}" for name, why in (node.sources.failing | node.services.failing).items()]
    troubles += filter(None, [context.store.trouble, node.refused_reload and f"Not reloaded: {node.refused_reload}"])
    return {
        "now": time.time(),
        "agents": context.agents,
        "areas": areas(context),
        "approvals": len(await context.store.read(approvals.listing, None, context.scope)),
        "troubles": [logs.masked(each) for each in troubles],
    }


@op("live")
async def live(context: OpContext) -> Json:
    trees = await context.store.read(queries.live, _PAGE + 1, _RUNS_OF_A_TREE, context.scope)
    return {
        "queue": overview.totals(await context.store.read(overview.unfinished, context.scope)),
        "trees": [tree | {"runs": [_shown(context, each) for each in tree["runs"]]} for tree in trees[:_PAGE]],
        "has_more": len(trees) > _PAGE,
    }


@op("tasks")
async def tasks(
    context: OpContext,
    words: Words = "",
    agent: Name = None,
    status: Status | None = None,
    user: Name = None,
    source: Name = None,
    cause: Name = None,
    since: FiniteFloat | None = None,
    until: FiniteFloat | None = None,
    before: Count | None = None,
) -> Json:
    scope = context.scope.of_user(context.users.names_of(user)) if user else context.scope
    if words:
        await search.catch_up(context.store)
    wanted = finding.Wanted(words, agent, status, source, cause, since, until, before, scope)
    page = await context.store.read(finding.tasks, _PAGE, wanted)
    return {"tasks": [_shown(context, each) for each in page.tasks], "older": page.older}


@op("run")
async def run(context: OpContext, id: str) -> Json:
    return _shown(context, await context.store.read(queries.run, id))


@op("conversations")
async def list_conversations(context: OpContext, limit: Limit = _PAGE) -> list[Json]:
    found = await context.store.read(conversations.latest, limit, context.scope)
    return [_shown(context, each) | {"opening": _start_of(context, each["opening"])} for each in found]


@op("conversation")
async def conversation(context: OpContext, id: str, limit: Limit = _PAGE) -> Json:
    found = await context.store.read(conversations.around, id, limit, context.scope)
    return found | {"turns": [_shown(context, each, _MESSAGE_CHARS) for each in found["turns"]]}


@op("requests")
async def requests(
    context: OpContext, id: str | None = None, limit: Limit = _PAGE, outcome: approvals.Outcome | None = None
) -> Json:
    """All, or those of a run and the runs below it."""
    found = await context.store.read(queries.requests, id, limit, outcome, context.scope)
    return {
        state: [each | {"task": _start_of(context, each["task"])} for each in listed] for state, listed in found.items()
    }


@op("markdown")
async def read_markdown(context: OpContext, text: str) -> list[Json | str]:
    from swarm.features.http.dashboard import markdown

    return await in_own_thread(markdown.tree, text)


@op("span")
async def span(context: OpContext, run: str, id: str) -> Json:
    """One span of a run with its whole input and output, which a trace cuts short."""
    for each in (await trace.tree(context.store, run, context.daemon.harness.mask)).walk():
        if each.id == id:
            return trace.as_json(replace(each, children=[]), None)
    raise NotFound("The run has no such step.")


@op("replay")
async def replay(context: OpContext, run: str, id: str) -> Json | None:
    """The request behind a model's span, be it one of several attempts. None if it cannot be rebuilt."""
    from swarm.features.observe.replay import as_sent, behind_span, reply_json

    lines = await context.store.read(journal.lines_of_run, run)
    if (asked := await in_own_thread(behind_span, lines, run, id)) is None:
        return None
    body, is_intact = await as_sent(context.store, asked.body)
    return {"body": body.decode(), "exact": asked.exact and is_intact, "reply": reply_json("", asked.reply)}


@op("iterations")
async def iterations(context: OpContext) -> list[tuple[int, int]]:
    return await context.store.read(queries.iterations, _LATEST_TASKS)


def _shown(context: OpContext, run: Json, chars: int = _TITLE_CHARS) -> Json:
    """With the budget that applies in place of the task's own, and the start of its prompt, without secrets."""
    budget = Budget.model_construct(**run["budget"])
    if agent := context.config.agents.get(run["agent"]):
        budget = Budget.model_construct(**vars(agent.budget)).lowered_by(budget)
    caps = {measure: cap for measure, cap in budget if cap}
    return run | {"budget": caps, "prompt": _start_of(context, run["prompt"], chars)}


def _start_of(context: OpContext, prompt: str, chars: int = _TITLE_CHARS) -> str:
    prompt = context.mask(prompt).strip()
    return prompt if len(prompt) <= chars else f"{prompt[:chars]}…"
