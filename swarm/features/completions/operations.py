"""The operations behind chat completions. `task` holds the fields that do not come from the messages."""

from typing import Any

from swarm.core.task import Task, make_task
from swarm.core.text import Json
from swarm.core.threads import in_own_thread
from swarm.daemon.intake import choose_agent
from swarm.daemon.ops import op
from swarm.daemon.ops.context import OpContext
from swarm.features.completions import queries
from swarm.features.completions.chat import Chat, digest_of, read_chat
from swarm.features.completions.plain import ask_plainly


@op("begin")
async def begin(
    context: OpContext,
    agent: str,
    task: Json,
    messages: Any,
    caller: str,
    key: str | None = None,
    tries: int = 0,
    names_chat: bool = False,
    may_approve: bool = False,
    by: str = "",
) -> Json:
    """Gives the completion's `id`, its `run`, and the `position` from which to follow that."""
    caller = ascii((caller, choose_agent(context.agents, agent), task.get("user")))
    chat, whole = await in_own_thread(_read, messages, caller, task)
    chat_id = digest_of(caller) if names_chat else None
    asked = queries.Asked(agent, chat, whole, key and digest_of(caller + key), tries, chat_id, by, may_approve)
    return await context.store.write(queries.begin, context.intake, asked)


@op("end")
async def end(context: OpContext, id: str, completion: str, reply: str, request: str | None = None) -> None:
    await context.store.write(queries.end, completion, id, reply, request)


@op("plain")
async def plain(context: OpContext, agent: str, task: Json, messages: Any) -> Json:
    chat, whole = await in_own_thread(_read, messages, "", task)
    text, user = "\n\n".join([*chat.history_texts, whole.prompt]), context.users.user_of(whole.user)
    reply = await ask_plainly(context.daemon.harness, choose_agent(context.agents, agent), user, chat.system, text)
    tokens = reply.tokens
    usage = {"input_tokens": tokens.input, "cached_tokens": tokens.cached, "output_tokens": tokens.output}
    return {"text": reply.text, "cut": reply.cut, "usage": usage}


def _read(messages: Any, caller: str, fields: Json) -> tuple[Chat, Task]:
    chat = read_chat(messages, caller)
    return chat, make_task(fields | {"prompt": chat.latest.text, "attachments": chat.latest.files or None})
