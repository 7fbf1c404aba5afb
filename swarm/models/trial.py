"""A trial of a model: one tool call and its result, asked as a run would ask."""

import secrets

from swarm.core.budget import SMALLEST_REPLY
from swarm.core.conversation import Conversation
from swarm.core.entries import Message, Reply, Setup, ToolResult
from swarm.models.adapters import encoder_for
from swarm.models.base import ModelError
from swarm.models.route import Route

_TOOL = {
    "name": "get_code",
    "description": "Get the code of a door.",
    "parameters": {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
}
_SETUP = Setup("You are an assistant with tools. Call a tool to get what you do not know.", [_TOOL], "")
_TASK = "What is the code of the front door? Use the tool get_code."
_AGAIN = "Call the tool get_code now, with the door `front`."


class Trial:
    """Whatever the server asked swarm to change is in `route.settings.changes` afterwards."""

    def __init__(self, route: Route) -> None:
        self.called = self.used_result = False
        self.last = Reply("")
        self.lowered_output: int | None = None  # the output limit that the server took, if it refused the model's
        self._route = route
        self._conversation = Conversation([_SETUP])

    async def run(self) -> None:
        """Raises `ModelError`."""
        await self._route.settings.learn_window()
        await self._turn(_TASK)
        if not self.last.calls:
            await self._turn(self.last.flaw or _AGAIN)
        self.called = bool(self.last.calls)
        if self.called:
            code = str(1000 + secrets.randbelow(9000))
            for call in self.last.calls:
                self._conversation.apply(ToolResult(call.id, f"The code is {code}."))
            await self._turn("Answer with the code.")  # as a steer or a notice would follow a result
            self.used_result = code in self.last.text

    async def _turn(self, text: str) -> None:
        self._conversation.apply(Message(text))
        self.last = await self._route.adapting(self._attempt)
        self._conversation.make_ids_unique(self.last.calls)
        self._conversation.apply(self.last)

    async def _attempt(self) -> Reply:
        route, conversation, provider = self._route, self._conversation, self._route.provider
        conversation.apply(provider.target)
        encoder = encoder_for(provider.target, _SETUP)
        encoder.catch_up(conversation)
        limit = self.lowered_output or route.model.output_limit
        try:
            return await route.ask(provider, encoder.request(None, limit, tools=True), conversation)
        except ModelError as error:
            if error.kind == "output_limit" and not error.adapted and limit // 2 >= SMALLEST_REPLY:
                self.lowered_output, error.adapted = limit // 2, True
            raise
