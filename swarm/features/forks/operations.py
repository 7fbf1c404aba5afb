"""Forking a run."""

from dataclasses import replace

from swarm.config.root import Config
from swarm.core import task as tasks
from swarm.core.errors import ConfigError, Refused, suggest
from swarm.core.task import Count, make_task
from swarm.core.text import Json
from swarm.daemon.checks import check_model
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import ask, op
from swarm.daemon.ops.context import OpContext
from swarm.daemon.wiring import wirings
from swarm.features.forks import queries
from swarm.store import results

_NOT_INHERITED = {"id", "session", "user", "reply_to", "not_before", "deadline", "traceparent"}
_NOT_REWOUND = "Files, memory and all that its tools did are not rewound: the new run finds them as they are now."


@op("fork")
async def fork(
    context: OpContext,
    id: str,
    iteration: Count | None = None,
    new_id: str | None = None,
    model: str | None = None,
    message: str | None = None,
) -> Json:
    """Gives the new run's result as it stands, with a `note` for people."""
    original = await ask(context, "show", id=id)
    agent = choose_agent(context.agents, original["agent"])
    if model is not None:
        _check_model(context.config, agent, model)
    wirings(context.features)  # their folds must be known, also in a command's own process
    point = await context.store.read(queries.find_point, id, iteration)
    if context.document.expanded("agents", agent, "graph"):
        raise Refused(f"The agent {agent} follows a graph now, so it has no conversation to go on with.")
    task, origin = await context.store.read(results.task_of, id)
    fields = task.model_dump(exclude=_NOT_INHERITED, exclude_none=True)
    task = make_task(fields | {"id": tasks.new_id() if new_id is None else new_id})
    origin = replace(origin, source="fork", user=original["user"], model=model, call=None, attended=False, files=())
    added = None if message is None else make_task({"prompt": message})
    await context.store.write(queries.admit, context.intake, agent, task, origin, point, added)
    note = f"Forked from iteration {point.forked.iteration} of {id}. {_NOT_REWOUND}"
    if point.detached:
        note += f" These background children will not answer it: {', '.join(point.detached)}."
    return dict(await ask(context, "show", id=task.id), note=note)


def _check_model(config: Config, agent: str, model: str) -> None:
    if model not in (known := config.models or ["default"]):
        raise Refused(f"There is no model named {model[:200]!r}. {suggest(model, known)}")
    try:
        check_model(config, ("agents", agent, "model"), agent, model)
    except ConfigError as error:
        raise Refused(str(error)) from None
