"""A model that says what a test tells it to."""

import json
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from swarm.core.entries import CONTEXT
from swarm.core.text import Json, excerpt
from swarm.models.base import ModelError
from swarm.models.packaged import ModelProvider

_BYTES_IN_A_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Turn:
    """A reply. `a + b` makes the calls of both in one turn."""

    text: str = ""
    calls: tuple[tuple[str, Json], ...] = ()

    def __add__(self, other: "Turn") -> "Turn":
        return Turn(self.text + other.text, self.calls + other.calls)


def call(tool: str, /, **arguments: Any) -> Turn:
    """A turn that calls a tool."""
    return Turn(calls=((tool, arguments),))


@dataclass(frozen=True, slots=True)
class Request:
    """What the model was sent. `body` has the shape of OpenAI's Chat Completions."""

    body: Json

    @property
    def system(self) -> str:
        return "\n".join(self._texts("system"))

    @property
    def task(self) -> str:
        """The prompt of the latest task, with the instructions that swarm adds after it."""
        texts = self._texts("user")
        opened = [text.rpartition(f"\n{CONTEXT[1]}\n\n") for text in texts]
        return next((prompt for _, mark, prompt in reversed(opened) if mark), texts[-1])

    @property
    def tools(self) -> list[str]:
        return [each["function"]["name"] for each in self.body.get("tools", ())]

    @property
    def results(self) -> list[str]:
        """The results of the tool calls so far."""
        return self._texts("tool")

    def _texts(self, role: str) -> list[str]:
        contents = (each["content"] for each in self.body["messages"] if each["role"] == role)
        return [each if isinstance(each, str) else "".join(part.get("text", "") for part in each) for each in contents]


Scripted = Turn | str | Json | list[Any] | Exception | Callable[[Request], Any]


class ScriptedModel(ModelProvider):
    """Each request gets the next turn: text, JSON, a `call`, a `ModelError`, or a function from the request to one.

    A request for which no turn is left fails its run.
    """

    def __init__(self, *turns: Scripted) -> None:
        super().__init__(base_url="", api_key=None, headers={})
        self.requests: list[Request] = []
        self.errors: list[Exception] = []  # that its functions raised, such as failed assertions
        self._scripts = {"": deque(turns)}

    def on(self, words: str, *turns: Scripted) -> "ScriptedModel":
        """Add turns for the tasks whose prompts hold these words, as for a child. The longest match counts."""
        self._scripts.setdefault(words, deque()).extend(turns)
        return self

    @property
    def unused(self) -> list[Scripted]:
        return [turn for turns in self._scripts.values() for turn in turns]

    async def complete(self, request: Json, on_text: Callable[[str], None]) -> Json:
        self.requests.append(asked := Request(request))
        turn = self._next(asked)
        if turn.text:
            on_text(turn.text)
        calls = [
            {"id": "", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in turn.calls
        ]
        message = {"role": "assistant", "content": turn.text, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        return {
            "choices": [choice],
            "usage": {"prompt_tokens": _tokens(request), "completion_tokens": _tokens(message)},
        }

    def _next(self, request: Request) -> Turn:
        turns = self._scripts[max((words for words in self._scripts if words in request.task), key=len)]
        if not turns:
            why = f"The script has no turn left for request {len(self.requests)}, of {excerpt(request.task)!r}."
            raise ModelError("request", why)
        if callable(turn := turns.popleft()):
            try:
                turn = turn(request)
            except ModelError:
                raise
            except Exception as error:
                self.errors.append(error)
                raise
        if isinstance(turn, Exception):
            raise turn
        return turn if isinstance(turn, Turn) else Turn(turn if isinstance(turn, str) else json.dumps(turn))


def _tokens(value: Json) -> int:
    return len(json.dumps(value)) // _BYTES_IN_A_TOKEN
