"""Plan, then execute. The plan is one call of `run_plan`, which stays open while its steps run."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.agent.act import RunContext
from swarm.agent.loop import react
from swarm.agent.run import Outcome, Run
from swarm.config.base import Name
from swarm.core.conversation import OpenCall
from swarm.core.entries import ToolResult
from swarm.core.errors import ToolError, suggest
from swarm.core.text import clip
from swarm.core.waits import Wait
from swarm.features.strategies import orders, references
from swarm.features.strategies.references import RESULTS, Filler
from swarm.features.strategies.state import PlanFailed, Planned, Steps
from swarm.store.steps import Park
from swarm.tools.context import Caller, Context
from swarm.tools.registry import Output, Pending, Tool
from swarm.tools.signature import Arguments

_HEADING = 200  # characters for a step's name, and the mark of a cut
_ABOUT = """Run a whole plan and get all its results at once. Each step calls one of your other tools.
An argument may hold {{results.ID}}, the output of an earlier step, or {{results.ID.field.0}}, a part of JSON output. \
It is put in as data, and quoted for you in a shell command.
Steps that only read, and `delegate` steps, run at the same time. Any other waits for all before it, unless its \
`after` lists the only steps that it needs ([] for none).
Use `delegate` for a part that cannot be foreseen; give it an `output_schema` to get JSON."""
_STEP = {
    "id": {"type": "string"},
    "tool": {"type": "string"},
    "arguments": {"type": "object", "additionalProperties": True},
    "after": {"type": "array", "items": {"type": "string"}},
}
_STEPS = {"type": "array", "items": {"type": "object", "properties": _STEP, "required": ["id", "tool", "arguments"]}}


class PlanStep(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    id: Name
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    after: list[str] | None = None


class Plan(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    steps: list[PlanStep] = Field(min_length=1)


async def work(run: Run) -> Outcome:
    """The plain loop, which comes back here whenever all that it waits for is the plan."""
    while (outcome := await react(run)) == Park(Wait.STEPS):
        await run.commit()  # a steer must be seen before more steps start
        await _advance(run, run.conversation.open_calls[0].call.id)
    return outcome


async def section(run: Run) -> str:
    if run.tools.get(run_plan.name) is not run_plan:
        return ""
    return (
        "When a task needs tools, first write all of its steps in one call of run_plan. Then answer from the results."
    )


async def _advance(run: Run, call: str) -> None:
    """Start the steps that are ready, or give the plan its result."""
    state = run.conversation.state(Steps)
    done = orders.latest(each for each in state.course.calls if each.by == call and not _was_held_back(each))
    left = [step for step in map(PlanStep.model_validate, state.plan) if step.id not in done]
    failed = [id for id, each in done.items() if each.status != "completed"]
    if left and not failed and not run.conversation.steered:
        ready = [step for step in left if done.keys() >= set(step.after or ())]
        values = await orders.values(run, orders.latest(state.course.calls), [step.arguments for step in ready])
        filler = Filler(RESULTS, values)
        orders.place(run, [orders.Order(step.id, step.tool, step.arguments, filler) for step in ready], call)
        return
    parts = [_report(run, call)]
    if left:
        parts.append(f"[swarm] Not run{'' if failed else ', as a message came'}: {', '.join(s.id for s in left)}.")
    if failed:
        parts.append(f"[swarm] Failed: {', '.join(failed)}. The steps that succeeded stand. {_count_failure(run)}")
    run.record(ToolResult(call, "\n\n".join(filter(None, parts)), "error" if failed else None))


def _was_held_back(step: OpenCall) -> bool:
    return step.steered and step.result is not None and step.result.fault == "skipped"


def _report(run: Caller, plan: str) -> str:
    """The results of a plan's steps, in about the room of one. Short ones leave their room to the long."""
    calls, limit = run.conversation.state(Steps).course.calls, run.config.limits.tool_output_chars
    results = [(each, each.result) for each in calls if each.by == plan and each.result]
    room, share = limit - _HEADING * (len(results) + 2), limit
    for done, size in enumerate(sorted(len(result.text) for _, result in results)):
        if size > (share := max(room // (len(results) - done), _HEADING)):
            break
        room -= size
    return "\n\n".join(
        f"## {each.step} ({each.call.id})\n{clip(result.text, share, 'its share of limits.tool_output_chars')}"
        for each, result in results
    )


def _abandon(context: Context, wait: Wait, why: str) -> Output | None:
    if wait is not Wait.STEPS:
        return None
    stopped = f"[swarm] The plan stopped here, and no other step ran: {why}."
    return Output(f"{_report(context.run, context.call_id)}\n\n{stopped}", fault="skipped")


def _count_failure(run: Run) -> str:
    """Gives what the model may do next."""
    run.record(PlanFailed())
    return _no_more_plans(run) or "Write a new plan for what is left. It may refer to the results so far."


def _no_more_plans(run: Run) -> str | None:
    if run.conversation.state(Steps).failed_plans <= (limit := run.agent.plan.replans):
        return None
    return f"No more plans (plan.replans is {limit}). Go on by calling your tools directly."


async def _accept(context: Context, arguments: Arguments) -> Pending:
    assert isinstance(context, RunContext)
    run = context.run
    if refusal := _no_more_plans(run):
        raise ToolError(refusal)
    try:
        steps = _read(run, arguments["json"])
    except ValueError as error:
        raise ToolError(f"No step was run. {str(error).rstrip('.')}. {_count_failure(run)}") from None
    run.record(Planned([step.model_dump() for step in steps]))
    return Pending(Wait.STEPS)


def _read(run: Run, text: str) -> list[PlanStep]:
    """The steps of a valid plan, each with all that it waits for in `after`."""
    try:
        steps = Plan.model_validate_json(text).steps
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc']))[:100] or 'The plan'}: {each['msg']}" for each in error.errors()]
        raise ValueError(". ".join(problems[:5])) from None
    if len(steps) > (limit := run.agent.plan.steps):
        raise ValueError(f"The plan has {len(steps)} steps, and plan.steps is {limit}")
    ids = {step.id for step in steps}
    before = orders.latest(run.conversation.state(Steps).course.calls)
    standing = [id for id, each in before.items() if each.status == "completed" and id not in ids]
    earlier: dict[str, Tool] = {}
    for step in steps:
        named = [*references.steps_in(step.arguments), *(step.after or ())]
        try:
            tool = _check(run, step)
            if step.id in earlier:
                raise ValueError("another step has this id")
            if unknown := [id for id in named if id not in earlier and id not in standing]:
                raise ValueError(f"no earlier step is called {unknown[0]!r}")
        except ValueError as error:
            raise ValueError(f"Step {step.id}: {error}") from None
        if step.after is None:
            named += [id for id, other in earlier.items() if not (tool.concurrent and other.concurrent)]
        step.after = [id for id in earlier if id in named]
        earlier[step.id] = tool
    return steps


def _check(run: Run, step: PlanStep) -> Tool:
    usable = [name for name in run.tools if name != run_plan.name]
    if step.tool not in usable:
        why = run.withheld.get(step.tool) or suggest(step.tool, usable)
        raise ValueError(f"{step.tool[:100]!r} cannot be called: {why}")
    orders.check_arguments(tool := run.tools[step.tool], step.arguments, RESULTS)
    return tool


# It reads its own arguments, so that a malformed plan counts as a failed one and leads to the plain loop too.
run_plan = Tool(
    name="run_plan",
    description=_ABOUT,
    parameters={"type": "object", "properties": {"steps": _STEPS}, "required": ["steps"]},
    validate=lambda text: {"json": text},
    call=_accept,
    effect="idempotent",
    abandon=_abandon,
    internal=True,
)
