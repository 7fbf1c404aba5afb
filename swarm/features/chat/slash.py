"""The slash commands, for chats and for the terminal. Each is an operation on the store."""

import re
from dataclasses import dataclass
from typing import get_args

from swarm.core.errors import Full, Refused, suggest
from swarm.core.text import Json, counted
from swarm.core.users import session_name
from swarm.features.approvals import grants
from swarm.features.approvals import queries as approvals
from swarm.features.approvals.request import ApprovalRequest
from swarm.features.chat import queries, rewind
from swarm.features.chat.context import CommandContext
from swarm.store import admission, endings, waiting
from swarm.store.base import Tx

HELP = {
    "new": "stop, and start a new conversation",
    "stop": "stop what is running and waiting here",
    "status": "show what is going on",
    "usage": "show what this conversation has used",
    "continue": "go on with a run that failed or ran out of budget",
    "undo": "take back the last exchange",
    "retry": "take it back, and ask again",
    "compact": "replace this conversation with a summary",
    "model": "show the models, or choose one: model NAME",
    "memory": "show what is remembered",
    "jobs": "list reminders and jobs, or end one: jobs cancel ID",
    "skills": "list skills, which start by their names, or review them: skills show NAME [FILE], approve|reject NAME",
    "approve": "let a waiting call run: approve [ID] [session or always]",
    "deny": "refuse a call or a question: deny [ID] [reason]",
    "answer": "answer a question: answer [ID] text",
    "grants": "list the calls that run without asking",
    "revoke": "have such a call ask again: revoke ID",
    "help": "show this list",
}
TAKEN = (*HELP, "start", "attach")  # Telegram opens a chat with /start, and only the terminal has /attach
SPANS: dict[str, grants.Span] = {span: span for span in get_args(grants.Span)}
NOTHING_RUNS = "Nothing is running."
_COMMAND = re.compile(r"([/!])([a-z]{1,20})(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_LOOKUPS = ("memory", "jobs", "skills")
_ANY_NAME = re.compile(r"[/!]([\w-]{1,64})(?:\s+(.*))?", re.DOTALL)
_REQUEST_ID = re.compile(r"a[0-9a-f]{12}")
OUTCOMES: dict[str, approvals.Decision] = {"approve": "approved", "deny": "denied", "answer": "answered"}


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    words: str = ""


def parse(text: str) -> Command | None:
    """The command that a message is, if any. `/etc/hosts is wrong` and `/tmp is full` are not commands."""
    if not (found := _COMMAND.fullmatch(text.strip())):
        return None
    prefix, name, words = found[1], found[2].lower(), found[3] or ""
    if name in HELP or (prefix == "/" and not words):
        return Command(name, words)
    return None


def parse_lookup(text: str) -> Command | None:
    """A command for `lookups`. Any name that is not swarm's own may be a skill's."""
    if not (found := _ANY_NAME.fullmatch(text.strip())):
        return None
    name = found[1].lower()
    return Command(name, found[2] or "") if name in _LOOKUPS or name not in TAKEN else None


async def execute(tx: Tx, context: CommandContext, command: Command) -> str | None:
    """Carry a command out, and give the reply if it needs one. The caller of `new` moves on to another session."""
    try:
        match command.name:
            case "new":
                await _stop(tx, context)
                await grants.end_session(tx, context.agent, context.session)
                tx.signal("session_ended", f"{context.agent} {context.session}")
                return "This is a new conversation."
            case "stop":
                return None if await _stop(tx, context) else NOTHING_RUNS
            case "status":
                return await _status(tx, context)
            case "usage":
                return await _usage(tx, context)
            case "continue":
                return await _continue(tx, context)
            case "approve" | "deny" | "answer":
                return await _settle(tx, context, command)
            case "undo":
                return await rewind.undo(tx, context)
            case "retry":
                return await rewind.retry(tx, context)
            case "compact":
                await rewind.compact(tx, context)
                return None
            case "model":
                return await _model(tx, context, command.words)
            case "grants":
                listed = map(grants.describe, await grants.listing(tx, context.scope))
                return "\n\n".join(listed) or "There are no grants."
            case "revoke" if not command.words:
                return f"Say which: {context.prefix}revoke ID. {context.prefix}grants lists them."
            case "revoke":
                return f"Revoked:\n{(await grants.revoke(tx, command.words, context.scope))['text']}"
            case "start":  # Telegram opens each chat with it
                return f"Hello! Write to me as you would to a person. {context.prefix}help lists the commands."
            case "help":
                return "\n".join(f"{context.prefix}{name}: {about}" for name, about in HELP.items())
            case name:
                return f"There is no command {context.prefix}{name}. {suggest(name, HELP)}"
    except (Refused, Full) as error:  # each of these refuses before it writes
        return str(error)


def names_open_request(context: CommandContext, command: Command) -> bool:
    try:
        return command.name in OUTCOMES and bool(_choose(context, command))
    except Refused:
        return False


def how_to_reply(request: ApprovalRequest, prefix: str) -> str:
    agree = f"answer {request.id} TEXT" if request.kind == "question" else f"approve {request.id}"
    return f"Reply with {prefix}{agree} or {prefix}deny {request.id}"


def what_settles(request: ApprovalRequest, context: CommandContext) -> str:
    can_settle = context.may_approve or request.kind == "question"
    return how_to_reply(request, context.prefix) if can_settle else "That takes an approver."


def how_to_review(skill: Json, prefix: str) -> str:
    show, approve, reject = (f"{prefix}skills {verb} {skill_named(skill)}" for verb in ("show", "approve", "reject"))
    how = f"Read it with {show}, then send {approve} or {reject}"
    return f"The skill {skill['name']} waits for review: {skill['description']}\n{how}"


def skill_named(skill: Json) -> str:
    """As `/skills` takes it."""
    which = "/".join(filter(None, [skill["user"], skill["name"]]))
    return f'"{which}"' if " " in which else which


async def _model(tx: Tx, context: CommandContext, wanted: str) -> str:
    names = context.config.models_of(context.agent)
    if wanted:
        if not (name := next((each for each in names if each.lower() == wanted.lower()), None)):
            raise Refused(f"This agent lists no model named {wanted[:50]!r}. {suggest(wanted, names)}")
        await queries.choose_model(tx, context.agent, context.session, None if name == names[0] else name)
        return f"This conversation uses {name} from your next request on."
    chosen = await queries.chosen_model(tx, context.config, context.agent, context.session) or names[0]
    lines = [f"{name}: {context.config.models[name].model}{' (in use)' * (name == chosen)}" for name in names]
    more = f"Choose with {context.prefix}model NAME" if names[1:] else "The agent's `models` can list more."
    return "\n".join([*lines, more])


async def _stop(tx: Tx, context: CommandContext) -> bool:
    runs = await queries.unfinished(tx, context.agent, context.session)
    for run in reversed(runs):
        await endings.cancel(tx, run["id"], f"stopped by {context.person}")
    return bool(runs)


async def _status(tx: Tx, context: CommandContext) -> str:
    lines = [f"Agent {context.agent}, session {session_name(context.session)}."]
    if runs := await queries.unfinished(tx, context.agent, context.session):
        run = runs[0]
        hold = f" (for {why['detail']})" if (why := (await waiting.reasons(tx)).of(run)) else ""
        lines.append(f"Run {run['id']} is {run['status']}{hold}, after {counted(run['iterations'], 'iteration')}.")
        lines += [f"{len(runs) - 1} more in line."] if runs[1:] else []
    else:
        last = await queries.latest(tx, context.agent, context.session)
        lines += [NOTHING_RUNS, *(f"The last run, {run['id']}, ended as {run['status']}." for run in last)]
    lines += [f"Waiting on {each.tool}. {what_settles(each, context)}" for each in context.shown]
    return "\n".join(lines)


async def _usage(tx: Tx, context: CommandContext) -> str:
    used = await queries.usage(tx, context.agent, context.session)
    cost = "" if used["cost"] is None else f", cost {used['cost']:.4f}"
    tokens = f"{used['input']:,} tokens in and {used['output']:,} out"
    runs, iterations = counted(used["runs"], "run"), counted(used["iterations"], "iteration")
    return f"This conversation: {runs}, {iterations}, {tokens}{cost}."


async def _continue(tx: Tx, context: CommandContext) -> str:
    if await queries.unfinished(tx, context.agent, context.session):
        return "A run is under way already."
    last = await queries.latest(tx, context.agent, context.session)
    if not last or last[0]["status"] not in ("exhausted", "failed"):
        return "There is nothing to continue: that is for a run that failed or ran out of budget."
    await admission.resume(tx, last[0]["id"])
    return "Going on."


async def _settle(tx: Tx, context: CommandContext, command: Command) -> str:
    if command.name == "approve" and not context.may_approve:
        return (
            "Only an approver may approve: the owner, or somebody under the bridge's `approvers`. "
            f"Your account is {context.person}. Ask for `swarm approve`, or send {context.prefix}deny."
        )
    request, words = _choose(context, command)
    if request.kind == ("question" if command.name == "approve" else "call") and command.name != "deny":
        return f"{request.id} is a {request.kind}. {how_to_reply(request, context.prefix)}"
    if command.name == "answer" and not words:
        return how_to_reply(request, context.prefix)
    outcome = OUTCOMES[command.name]
    span = SPANS.get(words.strip().lower(), "once") if command.name == "approve" else "once"
    await approvals.settle(tx, request.id, None, outcome, context.person, words, span)
    how_long = {"once": "", "session": " for this session", "always": " for always"}[span]
    undo = how_long and f" {context.prefix}grants lists such approvals."
    return f"{outcome.capitalize()}{how_long}: {request.tool} ({request.id}).{undo}"


def _choose(context: CommandContext, command: Command) -> tuple[ApprovalRequest, str]:
    """The request that is meant, and the words after its id."""
    first, rest = [*command.words.split(maxsplit=1), "", ""][:2]
    # A mistyped id must not approve whatever happens to be open.
    if _REQUEST_ID.fullmatch(id := first.lower()) or (first and id not in SPANS and command.name == "approve"):
        for request in (*context.shown, *context.reachable):
            if request.id == id:
                return request, rest
        raise Refused(f"No request {first[:50]} is open here. It may have been settled, or have expired.")
    if not context.shown:
        raise Refused("Nothing here is waiting for a decision.")
    if context.shown[1:]:
        raise Refused(f"Several requests are open. Name one: {', '.join(each.id for each in context.shown)}.")
    return context.shown[0], command.words
