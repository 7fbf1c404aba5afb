"""A trial of a model: one tool call and its result, asked as a run would ask."""

import secrets
from dataclasses import dataclass

from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Reply, Setup, ToolResult
from swarm.models.adapters import encoder_for
from swarm.models.route import Route

_TOOL = {
    "name": "get_code",
    "description": "Get the code of a door.",
    "parameters": {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
}
_SETUP = Setup("You are an assistant with tools. Call a tool to get what you do not know.", [_TOOL], "")
_TASK = "What is the code of the front door? Use the tool get_code."
_AGAIN = "Call the tool get_code now, with the door `front`."


@dataclass(frozen=True, slots=True)
class Trial:
    last: Reply
    called: bool = False
    used_result: bool = False


async def try_out(route: Route) -> Trial:
    """Raises `ModelError`. Whatever the server asked swarm to change is in `route.changes` afterwards."""
    await route.learn_window()
    conversation = Conversation([_SETUP, Message(_TASK, "task")])
    if not (reply := await _turn(route, conversation)).calls:
        conversation.apply(Message(reply.flaw or _AGAIN))
        reply = await _turn(route, conversation)
    if not reply.calls:
        return Trial(reply)
    code = str(1000 + secrets.randbelow(9000))
    for call in reply.calls:
        conversation.apply(ToolResult(call.id, f"The code is {code}."))
    conversation.apply(Message("Answer with the code."))  # as a steer would follow a result
    answer = await _turn(route, conversation)
    return Trial(answer, called=True, used_result=code in answer.text)


async def _turn(route: Route, conversation: Conversation) -> Reply:
    async def attempt() -> Reply:
        provider = route.provider
        conversation.apply(provider.target)
        encoder = encoder_for(provider.target, _SETUP)
        encoder.catch_up(conversation)
        return await route.ask(provider, encoder.request(None, route.model.output_limit, tools=True), conversation)

    reply = await route.adapting(attempt)
    conversation.make_ids_unique(reply.calls)
    conversation.apply(reply)
    return reply
