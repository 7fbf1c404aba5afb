"""Enforcing an agent's permissions on its calls, and parking a run until a person answers."""

import inspect
import json
import secrets
from dataclasses import replace
from typing import Any

from swarm.agent.act import RunContext
from swarm.agent.hooks import Refusal
from swarm.agent.run import Run
from swarm.core.conversation import OpenCall
from swarm.core.entries import BY_NOTE
from swarm.core.errors import ToolError
from swarm.core.text import Masker, valid
from swarm.core.waits import Wait
from swarm.features.approvals import grants, queries, untrusted_rules
from swarm.features.approvals.permissions import decide, permission_of, plain, strictest
from swarm.features.approvals.request import Draft, show_call, show_question
from swarm.features.approvals.untrusted_rules import agents_over
from swarm.store import outbox
from swarm.store.steps import Park
from swarm.tools.registry import Pending, Tool, tool
from swarm.tools.signature import Arguments

_WAITS_ON = {"call": Wait.APPROVAL, "question": Wait.ANSWER}


def withhold_denied(run: Run) -> None:
    """A tool that could never run is not offered."""
    for name in [name for name, each in run.tools.items() if permission_of(run.agent, each).never]:
        run.withhold(name, "this agent's permissions deny it")


def gate(run: Run, call: OpenCall, tool: Tool, arguments: Arguments) -> Pending | Refusal | None:
    """An approval only lifts an `ask`, so a rule that was tightened meanwhile still denies the call."""
    verdict = decide(permission_of(run.agent, tool), tool, arguments, run.workspace)
    if run.harness.config is not run.config and (reloaded := run.harness.config.agents.get(run.lease.agent)):
        verdict = strictest(verdict, decide(permission_of(reloaded, tool), tool, arguments, run.workspace))
    if verdict == "deny":
        return Refusal(f"this agent's permissions deny this call of {tool.name}, so it was not run.")
    untrusted = untrusted_rules.rule_on(run, tool, arguments)
    if untrusted.verdict == "deny":
        return Refusal(f"{untrusted.reason}, so untrusted.permissions deny this call of {tool.name}. It was not run.")
    is_approved = call.released and not (call.released.grant and untrusted.marks)
    if strictest(verdict, untrusted.verdict) == "allow" or is_approved:
        return None
    values = plain(arguments)
    draft = Draft(_new_id(), call.call.id, "call", tool.name, show_call(tool.name, _given(tool, values)), values)
    if sources := [each.source for each in untrusted.marks]:
        reason = f"Asked because {untrusted.reason}.{_hint_at_new(run, untrusted)}"
        draft = replace(draft, text=f"{draft.text}\n{reason}", untrusted=sources)
    else:
        draft = replace(draft, digest=grants.digest_of(tool.name, values))
    try:
        return _request(run, draft)
    except ToolError as error:
        return Refusal(str(error))


async def wake_at_expiry(run: Run, park: Park) -> Park:
    """The run wakes when its first request is due, and then denies what is overdue as it tries to park again."""
    waits = {call.waiting.on for call in run.conversation.open_calls if call.waiting}
    if park.seconds is not None or waits.isdisjoint(_WAITS_ON.values()):
        return park
    run.on_commit(queries.expire, run.lease.id)
    # A request that this very step makes is not in the store yet.
    left = await run.store.read(queries.time_left, run.lease.id)
    return replace(park, seconds=min([run.agent.approvals.expire, *left]))


@tool(effect="idempotent")
async def ask_user(context: RunContext, question: str) -> Pending | str:
    """Ask a person and wait for the answer: for a decision, a missing fact, or a failure that you cannot get past.

    Args:
        question: All that they need to know. They do not see this conversation.
    """
    if not question.strip():
        raise ToolError("The question is empty.")
    # The answer comes back through here, not through the inbox, so that it is masked and cut to size like any output.
    answer = await context.run.store.read(queries.answer_to, context.run_id, context.call_id)
    shown, arguments = show_question(valid(question)), {"question": question}
    return answer or _request(context.run, Draft(_new_id(), context.call_id, "question", "ask_user", shown, arguments))


def _given(tool: Tool, values: dict[str, Any]) -> dict[str, Any]:
    """Without the nulls that only repeat a default. To a server's tool, a null may mean "erase this"."""
    if tool.function is None:
        return values
    unset = {name for name, each in inspect.signature(tool.function).parameters.items() if each.default is None}
    return {name: value for name, value in values.items() if value is not None or name not in unset}


def _hint_at_new(run: Run, ruling: untrusted_rules.Ruling) -> str:
    """The hint at `/new`, where that helps: a note in memory or a mail would mark the next conversation too."""
    has_commands = run.lease.root_source.startswith("chat:") or (run.is_conversation and run.lease.root_source == "cli")
    is_lasting = any(each.via == BY_NOTE or each.source == "email" for each in ruling.marks)
    return " A new conversation (/new) ends that." if has_commands and not is_lasting else ""


def _new_id() -> str:
    return f"a{secrets.token_hex(6)}"


def _request(run: Run, draft: Draft) -> Pending:
    """Grants are looked up as the step commits, so one that is revoked on any host has no further effect."""
    settings, mask = run.agent.approvals, run.harness.mask
    if len(draft.text) > settings.max_chars:
        limit = f"approvals.max_chars is {settings.max_chars}"
        raise ToolError(f"this {draft.kind} is too long to put to a person ({limit}). Make it in smaller parts.")
    draft = replace(draft, text=mask(draft.text), arguments=_masked(draft.arguments, mask))
    deliver = outbox.destinations(target for agent in agents_over(run) for target in agent.approvals.deliver)
    users = run.config.names_of(run.lease.user)
    run.on_commit(queries.request, run.lease.id, draft, settings.expire, deliver, users)
    return Pending(_WAITS_ON[draft.kind], draft.id)


def _masked(value: Any, mask: Masker) -> Any:
    if isinstance(value, dict):
        return {_masked(name, mask): _masked(each, mask) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, mask) for each in value]
    text = valid(value if isinstance(value, str) else json.dumps(value))
    return value if mask(text) == text and not isinstance(value, str) else mask(text)
